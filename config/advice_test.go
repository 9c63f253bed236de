package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"muster/schemas"
)

func TestAdviceNamesTheLikelyFix(t *testing.T) {
	for text, want := range map[string]string{
		edited("fp8_e4m3", "[float, bf16]"):                   "`matrix: {kind: cartesian, dimensions: {datatype: [float, bf16]}}`",
		withRun("op: [sum, max]"):                             "dimensions: {op: [sum, max]}",
		edited("1024", "[1K, 2K]"):                            "list them under `sizes`",
		edited("[all_reduce_perf, all_gather]", "all_gather"): "must be a list, such as [all_gather]",
		edited("/opt/site/env.sh", "{home}/env.sh"):           ":7: not valid YAML or JSON; put quotes around a path",
		withRun("iters: 5"):                                   "did you mean `iterations`?",
		edited("ranks_per_node", "gpus-per-node"):             "did you mean `ranks_per_node`?",
		withRun("nodes: 2"):                                   "name the nodes with --hosts or --cluster",
		withRun("env: {A: b}"):                                "export variables in the script",
		withRun("NCCL_DEBUG: INFO"):                           "export variables in the script",
		withRun("tolerance: 5%"):                              "`tolerance` belongs under rccl.validation",
		withRun("banana: 1"):                                  "look up the right one in docs/reference/",
		withSection("dtype: half"):                            "use `datatype` under rccl.run",
		withSection("stages: [{name: a, iterations: 2}]"):     "`iterations` belongs under the stage's `run`",
		edited("strict", "strict\n    tolerance: 5"):          "is 500%, but must be less than 100%; if you mean 5%, write the % sign",
		edited("strict", "strict\n    tolerance: 5,5%"):       "is not a share",
		withSection("checks: {rdma_rate_gbps: 5%}"):           "is not a finite number",
		edited("  artifacts:\n    output_dir: runs\n", ""):    "add `artifacts: {output_dir: runs}`",
		"cluster: {nodes: [a]}":                               "this is a cluster file; give it with --cluster",
	} {
		_, err := load(t, "config.yaml", text)
		wantErrors(t, err, want)
	}
}

// Equal setups give equal records and case keys, so compare and resume join runs whatever the spelling.
func TestOtherSpellingsGiveTheSameSetup(t *testing.T) {
	const text = `rccl:
  run: {ranks_per_node: 2, collectives: [all_reduce], sizes: [1M], datatype: <fp16>}
  artifacts: {output_dir: runs}
  ab: {baseline: {env: {A: a}}, candidate: {env: {A: b}}, sensitivity: {large: {flag: <2.9%>, rule_out: <7%>}}}
  stages:
    - name: a
      matrix: {kind: cartesian, dimensions: {datatype: [<BF16>, <fp32>, <float64>]}, exclude: [{datatype: <f32>}]}
      validation: {profile: thresholds, tolerance: <2.9%>, thresholds: {all_reduce: {cases: [{datatype: <BF16>, bus_bw: {1M: 1}}]}}}
    - {name: b, kind: diagnose, validation: {profile: smoke}, diagnose: {slow_by: <7 %>}}
    - {name: c, kind: fabric, fabric: {slow_by: <7%>, min_rate_share: <95%>}}
    - name: d
      kind: burn
      burn: {type: <bfloat16>, gemm: {<float64 product>: {m: 64}}, memory_share: <95%>, tolerance: <7%>, fleet_tolerance: <7%>,
        min_power_share: <95%>, max_throttled_share: <7%>}
`
	usual := strings.NewReplacer("<fp16>", "half", "<BF16>", "bfloat16", "<fp32>", "float", "<f32>", "float", "<float64>", "double",
		"<bfloat16>", "bf16", "<float64 product>", "fp64", "<2.9%>", "0.029", "<7%>", "0.07", "<7 %>", "0.07", "<95%>", "0.95").Replace(text)
	other := strings.NewReplacer(" product", "", "<", "", ">", "").Replace(text)
	if got, want := mustLoad(t, "config.yaml", other), mustLoad(t, "config.yaml", usual); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got.Config, want.Config)
	}
}

func TestEveryAliasNamesADataType(t *testing.T) {
	for alias, want := range schemas.Float.Aliases() {
		if got, err := ParseValue[schemas.DataType](alias); err != nil || string(got) != want {
			t.Errorf("%s gives %s, %v", alias, got, err)
		}
	}
}

func TestAPercentageIsExactlyItsFraction(t *testing.T) {
	for tenths := range 1000 {
		want, _ := strconv.ParseFloat(fmt.Sprintf("0.%03d", tenths), 64)
		if got, err := ParseScalar[Share](fmt.Sprintf("%d.%d%%", tenths/10, tenths%10)); err != nil || float64(got) != want {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}
