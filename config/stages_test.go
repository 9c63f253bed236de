package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"muster/schemas"
)

const stagedTop = `rccl:
  run: {num_ranks: all, ranks_per_node: 2, collectives: [all_reduce], start_size: 1K, end_size: 1M, cycles: 3, timeouts: {init: 7s}}
  checks: {ignore: [firewall], transport: socket}
  matrix: {kind: variants, cases: [{name: a}, {name: b, env: {X: 1}}]}
  validation: {profile: smoke}
  artifacts: {output_dir: runs}
  stages:
`

func loadStaged(text string, sources Sources) (*Setup, error) {
	sources.ConfigFile, sources.ConfigText = "c.yaml", text
	if sources.ClusterFile == "" && sources.Hosts == "" {
		sources.Hosts = "n[1-5]"
	}
	return Load(sources)
}

func planOf(t *testing.T, text string, sources Sources, flags Flags) *Plan {
	t.Helper()
	setup, err := loadStaged(text, sources)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := setup.Plan(flags)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestAStageOverridesRunAndChecksAndReplacesTheRest(t *testing.T) {
	plan := planOf(t, stagedTop+`    - {name: plain}
    - name: own
      scope: node
      on_failure: exclude
      run: {duration: 1h, sizes: [4K], num_ranks: 6, timeouts: {progress: 9s}}
      checks: {transport: rdma}
      matrix:
      validation: {profile: thresholds, thresholds: {all_reduce: {bus_bw: {4K: 1}}}}
    - {name: wires, kind: transport}
`, Sources{}, Flags{})
	plain, own, wires := plan.Stages[0], plan.Stages[1], plan.Stages[2]
	same(t, "the defaults", plain.Entry.Kind, schemas.KindCollective)
	same(t, "the default scope", plain.Entry.Scope, schemas.ScopeCluster)
	same(t, "all ranks", plain.Config.Run.NumRanks, 10)
	same(t, "the inherited cases", len(plain.Cases), 2)

	run := own.Config.Run
	same(t, "the stage's nodes", own.NodeCount(), 3)
	same(t, "the cycles of a soak", run.Cycles, 0)
	same(t, "the sizes", run.Method().RequestedSizes(), []schemas.Size{4096})
	same(t, "the inherited timeout", run.Timeouts.Init, schemas.Duration(7*time.Second))
	same(t, "the own timeout", run.Timeouts.Progress, schemas.Duration(9*time.Second))
	same(t, "the checks", own.Config.Checks, schemas.ChecksConfig{Ignore: []schemas.HealthCheck{"firewall"}, Transport: "rdma"})
	same(t, "the cases without a matrix", len(own.Cases), 1)
	same(t, "the transport suite's variables", len(wires.Cases), 2)
	same(t, "the recorded config", plan.Config.ForStage("own").Validation, own.Config.Validation)
	same(t, "the run's ranks", plan.Config.Run.NumRanks, 10)
}

func TestMistakesInStages(t *testing.T) {
	for stages, want := range map[string]string{
		"- {name: a}\n    - {name: A}":                              "c.yaml:9: rccl.stages[1].name: the stage on line 8 has this name too; give each its own",
		"- {name: ../a}":                                            `c.yaml:8: rccl.stages[0].name: "../a" cannot name a stage`,
		"- {kind: collective}":                                      "c.yaml:8: rccl.stages[0].name: is required",
		"- {name: a, kind: ab}":                                     "c.yaml:8: rccl.stages[0].kind: ab cannot be a stage",
		"- {name: a, run: {iteration: 3}}":                          "c.yaml:8: rccl.stages[0].run.iteration: unknown key; did you mean `iterations`?",
		"- {name: a, run: {end_size: 512}}":                         "c.yaml:8: rccl.stages[0].run.end_size: 512 B is less than start_size",
		"- {name: a, run: {start_size: 1G}}":                        "c.yaml:2: rccl.run.end_size: for stage a: 1 MiB is less than start_size",
		"- {name: a, scope: node, run: {root: 2}}":                  "c.yaml:8: rccl.stages[0].run.root: there is no rank 2; use 0 to 1",
		"- {name: a, scope: node, run: {ranks_per_node: 1}}":        "c.yaml:8: rccl.stages[0].scope: node gives a unit of one rank",
		"- {name: a, scope: pair, run: {num_ranks: 2}}":             "c.yaml:8: rccl.stages[0].scope: pair needs at least 2 nodes",
		"- {name: a, scope: rack}":                                  "c.yaml:8: rccl.stages[0].scope: the stage goes by racks, but n1 has none",
		"- {name: a, pairs: across_racks}":                          "c.yaml:8: rccl.stages[0].pairs: applies only to `scope: pair`",
		"- {name: a, run: {num_ranks: 12}}":                         "c.yaml:8: rccl.stages[0].run.num_ranks: 12 ranks at 2 per node need 6 nodes",
		"- {name: a, run: {timeouts: {heartbeat: 1s}}}":             "c.yaml:8: rccl.stages[0].run.timeouts.heartbeat: cannot differ by stage",
		"- {name: a, kind: transport, run: {cycles: 2}}":            "c.yaml:8: rccl.stages[0].run.cycles: a stage of kind transport does not use this",
		"- {name: a, kind: transport, validation: {profile: none}}": "c.yaml:8: rccl.stages[0].validation: a stage of kind transport does not use this",
		"- {name: a, kind: diagnose, scope: node}":                  "c.yaml:8: rccl.stages[0].scope: a stage of kind diagnose cannot have scope node",
		"- {name: a, validation: {profile: strict}}":                "c.yaml:8: rccl.stages[0].validation.profile: strict needs limits",
		"- 3": "c.yaml:8: rccl.stages[0]: is a single value",
		"[]":  "c.yaml:7: rccl.stages: has 0 entries",
	} {
		_, err := loadStaged(stagedTop+"    "+stages+"\n", Sources{})
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s:\ngot  %v\nwant only %s", stages, err, want)
		}
	}
}

func TestATopLevelMistakeIsReportedOnce(t *testing.T) {
	text := strings.Replace(stagedTop, "cycles: 3", "cycles: many", 1) + "    - {name: a}\n    - {name: b}\n"
	_, err := loadStaged(text, Sources{})
	if err == nil || strings.Count(err.Error(), "\n") != 0 {
		t.Errorf("got %v", err)
	}
}

func TestAStageNeedsOnlyTheKeysOfItsKind(t *testing.T) {
	const top = "rccl:\n  run: {ranks_per_node: 2}\n  artifacts: {output_dir: runs}\n  stages:\n"
	plan := planOf(t, top+"    - {name: a, kind: transport}\n", Sources{}, Flags{})
	same(t, "the nodes", plan.Stages[0].NodeCount(), 5)

	_, err := loadStaged(top+"    - {name: a}\n", Sources{})
	for _, want := range []string{"rccl.stages[0].run.collectives: is required", "rccl.stages[0].validation: is required"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestACommandOfOneKindPicksItsStages(t *testing.T) {
	text := stagedTop + "    - {name: a}\n    - {name: wires, kind: transport, transport: {rounds: 5}}\n"
	for kind, want := range map[schemas.StageKind]string{schemas.KindTransport: "wires", schemas.KindDiagnose: "diagnose"} {
		plan := planOf(t, text, Sources{Kind: kind}, Flags{Kind: kind})
		same(t, "the number of stages", len(plan.Stages), 1)
		same(t, "the stage", plan.Stages[0].Entry.Name, want)
	}
}

func TestAllNodesShrinksWithoutBeingAsked(t *testing.T) {
	setup, err := loadStaged(stagedTop+"    - {name: a}\n", Sources{Exclusion: &Exclusion{Lists: []string{"n2"}}})
	if err != nil {
		t.Fatal(err)
	}
	same(t, "the ranks", setup.Config.Run.NumRanks, 8)
	same(t, "the excluded nodes", setup.Exclusion.Nodes, []string{"n2"})
	same(t, "the nodes", len(setup.Cluster.Nodes), 4)
}

func TestEachRackIsHeldToTheRules(t *testing.T) {
	cluster := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(cluster, []byte("cluster: {nodes: [{host: 'n[1-3]', rack: a}, {host: n4, rack: b}]}"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := loadStaged(stagedTop+"    - {name: a, scope: rack, run: {root: 4}}\n", Sources{ClusterFile: cluster})
	if err == nil || !strings.Contains(err.Error(), "there is no rank 4; use 0 to 1") {
		t.Errorf("got %v", err)
	}
}

func TestAPlanLeavesTheSetupAsItIs(t *testing.T) {
	const text = `rccl:
  run: {num_ranks: 4, ranks_per_node: 2, collectives: [all_reduce], sizes: [1M]}
  validation: {profile: smoke}
  artifacts: {output_dir: runs}
  ab: {candidate: {env: {X: 1}}}
`
	setup, err := loadStaged(text, Sources{})
	if err != nil {
		t.Fatal(err)
	}
	untouched, _ := loadStaged(text, Sources{})
	for _, kind := range []schemas.StageKind{schemas.KindAB, schemas.KindTransport, schemas.KindDiagnose} {
		if _, err := setup.Plan(Flags{Kind: kind, Exhaustive: true, AB: ABFlags{Repeats: 3}}); err != nil {
			t.Fatal(err)
		}
		same(t, "the setup after a plan of kind "+string(kind), setup, untouched)
	}
	if _, err := setup.Plan(Flags{Only: []string{"colective"}}); err == nil || !strings.Contains(err.Error(), "did you mean `collective`?") {
		t.Errorf("got %v", err)
	}
}
