package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"muster/schemas"
)

const limitedPlan = `rccl:
  run: {num_ranks: all, ranks_per_node: 2, collectives: [all_reduce, gather], sizes: [1M, 2M]}
  matrix: {kind: cartesian, dimensions: {datatype: [float, half], env.ALGO: [Ring, Tree]}}
  artifacts: {output_dir: runs}
  stages:
    - {name: alone, scope: node}
    - {name: whole, run: {sizes: [1M], collectives: [all_reduce]}}
  validation:
    profile: thresholds
`

// limitSources gives a plan with the thresholds inline and one that has them in a file, with that file and the line before them.
func limitSources(t *testing.T, thresholds string) (configs []string, places []func(line int) string) {
	file := filepath.Join(t.TempDir(), "limits.yaml")
	if err := os.WriteFile(file, []byte(thresholds), 0o600); err != nil {
		t.Fatal(err)
	}
	inline := limitedPlan + "    thresholds:\n      " + strings.ReplaceAll(thresholds, "\n", "\n      ")
	return []string{inline, limitedPlan + "    thresholds_file: " + file}, []func(int) string{
		func(line int) string { return fmt.Sprintf("c.yaml:%d:", line+10) },
		func(line int) string { return fmt.Sprintf("limits.yaml:%d:", line) },
	}
}

func TestEachCaseGetsTheLimitsThatAreMeantForIt(t *testing.T) {
	configs, _ := limitSources(t, `all_reduce:
  bus_bw: {1M: 1}
  cases:
    - {stage: alone, datatype: float, bus_bw: {1M: 2, 2M: 9}}
    - {stage: alone, datatype: half, env: {ALGO: Tree, OTHER: ""}, bus_bw: {1M: 3}}
    - {ranks: 10, op: sum, env: {ALGO: Ring}, bus_bw: {1M: 4}}
gather:
  cases: [{root: 0, bus_bw: {1M: 5}}]`)
	for _, text := range configs {
		plan := planOf(t, text, Sources{}, Flags{})
		var got []float64
		for i, stage := range plan.Stages {
			for _, c := range stage.Cases {
				limits, _ := stage.Config.Validation.Thresholds.Pick(schemas.LimitedCase{Resolved: c.Resolved, Ranks: []int{2, 10}[i]})
				got = append(got, limits.BusBW[1<<20])
			}
		}
		same(t, "the limits", got, []float64{2, 2, 1, 3, 5, 5, 5, 5, 4, 1, 4, 1})
		same(t, "the collectives that the second stage records", len(plan.Stages[1].Config.Validation.Thresholds), 1)
	}
}

func TestLimitsThatFitNoCaseOrTwoAreMistakes(t *testing.T) {
	const head = "all_reduce:\n  bus_bw: {1M: 1}\n  cases:\n"
	for _, c := range []struct {
		thresholds string
		line       int
		want       string
	}{
		{head + "  - {stage: aloen, bus_bw: {1M: 1}}", 4, "matches no case"},
		{head + "  - {stage: whole, env: {ALGO: NVLS}, bus_bw: {1M: 1}}", 4, "matches no case"},
		{head + "  - {ranks: 3, bus_bw: {1M: 1}}", 4, "matches no case"},
		{head + "  - {stage: alone, bus_bw: {1M: 1}}\n  - {datatype: half, bus_bw: {1M: 1}}", 5, "both match all_reduce half sum ALGO=Ring of stage alone"},
		{head + "  - {stage: alone, bus_bw: {1M: 1}}\n  - {stage: whole, bus_bw: {1M: 1}}", 2, "every case matches an entry"},
		{head + "  - {datatype: half, bus_bw: {2M: 1}}", 4, "no case of stage whole measures 2 MiB"},
		{head + "  - {bus_bw: {1M: 1}}", 4, "does not say which cases"},
		{head + "  - {stage: alone}", 4, "has no limit"},
		{head + "  - {stage: alone, bus_bw: {1M: 0}}", 4, "more than 0"},
		{head + "  - {stage: '', datatype: half, bus_bw: {1M: 1}}", 4, "matches nothing"},
		{head + "  - {env: {API_TOKEN: x}, bus_bw: {1M: 1}}", 4, "secret"},
		{head + "  - {stages: alone, bus_bw: {1M: 1}}", 4, "did you mean `stage`"},
		{"all_reduce:\n  cases:\n  - {ranks: 2, bus_bw: {1M: 1}}", 2, "runs on 10 ranks, but has limits only for other numbers"},
		{"all_reduce: {bus_bw: {1M: 1}}\nscatter: {bus_bw: {1M: 1}}", 2, "no case runs scatter"},
	} {
		configs, places := limitSources(t, c.thresholds)
		for i, text := range configs {
			_, err := loadStaged(text, Sources{})
			got := fmt.Sprint(err)
			if !strings.Contains(got, places[i](c.line)) || !strings.Contains(got, c.want) || strings.Contains(got, "\n") {
				t.Errorf("%s\ngives %s\nwant only %q at %s", c.thresholds, got, c.want, places[i](c.line))
			}
		}
	}
}

func TestAGatedStageWithoutAnyLimitIsAMistake(t *testing.T) {
	configs, _ := limitSources(t, "all_reduce: {cases: [{stage: alone, bus_bw: {1M: 1}}]}")
	for _, text := range configs {
		_, err := loadStaged(text, Sources{})
		if got := fmt.Sprint(err); !strings.Contains(got, "c.yaml:7:") || !strings.Contains(got, "any case of stage whole") {
			t.Errorf("got %v", err)
		}
		// A diagnosis needs no limit, and loads none of the stages that use these.
		planOf(t, text, Sources{Kind: schemas.KindDiagnose}, Flags{Kind: schemas.KindDiagnose})
	}
}

func TestLimitsForANumberOfRanksAreValidWithoutACluster(t *testing.T) {
	configs, _ := limitSources(t, "all_reduce: {cases: [{ranks: 2, bus_bw: {1M: 1}}, {ranks: 512, bus_bw: {1M: 1}}]}")
	if _, err := Load(Sources{ConfigFile: "c.yaml", ConfigText: configs[0]}); err != nil {
		t.Error(err)
	}
}

func TestADiagnosisTakesTheLimitOfTheCaseThatStartedIt(t *testing.T) {
	configs, _ := limitSources(t, "all_reduce: {bus_bw: {1M: 7}, cases: [{stage: whole, datatype: half, bus_bw: {1M: 3}}]}")
	whole := planOf(t, configs[1]+"\n  diagnose: {on_failed_gate: true}", Sources{}, Flags{}).Stages[1]
	same(t, "the limit for float", whole.WithDiagnosisLimits(whole.Cases[0].Resolved).Config.Diagnose.Limits.Pair, 7)
	same(t, "the limit for half", whole.WithDiagnosisLimits(whole.Cases[3].Resolved).Config.Diagnose.Limits.Pair, 3)
}
