package config

import (
	"strings"
	"testing"
	"time"

	"muster/schemas"
)

func planBurn(keys string, flags Flags) (*Plan, error) {
	text := "rccl:\n  artifacts: {output_dir: runs}\n  stages:\n  - {name: b, kind: burn, " + keys + "}\n"
	setup, err := Load(Sources{ConfigFile: "c.yaml", ConfigText: text, Local: true})
	if err != nil {
		return nil, err
	}
	return setup.Plan(flags)
}

func TestABurnsTimesFollowItsDuration(t *testing.T) {
	for _, test := range []struct {
		keys string
		flag time.Duration
		want string
	}{
		{"", 0, "5m0s 10s 1m0s"},
		{"duration: 1m", 0, "1m0s 5s 15s"},
		{"duration: 1m, burn: {interval: 2s}", 24 * time.Second, "24s 2s 6s"},
		{"burn: {tests: [gemm]}", 0, "0s 0s 0s"},
	} {
		plan, err := planBurn(test.keys, Flags{Duration: schemas.Duration(test.flag)})
		if err != nil {
			t.Fatal(err)
		}
		entry := plan.Config.Stages[0]
		if got := entry.Duration.String() + " " + entry.Burn.Interval.String() + " " + entry.Burn.WarmUp.String(); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestMistakesInABurn(t *testing.T) {
	for keys, want := range map[string]string{
		"scope: cluster":                                       "cannot have scope cluster",
		"burn: {tests: []}":                                    "burn.tests",
		"burn: {tests: [gemm, gemm]}":                          "listed twice",
		"duration: 1h, burn: {tests: [gemm]}":                  "duration: applies to the test burn_in",
		"burn: {tests: [gemm], limits: {memory_copy_bw: 100}}": "applies to the test memory_bandwidth",
		"burn: {tests: [gemm], max_temperature_c: 80}":         "applies to the test burn_in",
		"burn: {limits: {bf16_tflops: 0}}":                     "which every GPU would reach",
		"burn: {limits: {bf16_tflops: .nan}}":                  "bf16_tflops",
		"burn: {limits: {bf16_tflop: 1}}":                      "bf16_tflops",
		"burn: {gemm: {fp32: {m: 100}}}":                       "must be a multiple of 8",
		"burn: {gemm: {fp32: {k: 65536}}}":                     "gemm.fp32.k",
		"burn: {gemm: {fp32: {n: -8}}}":                        "gemm.fp32.n",
		"burn: {memory_share: 0.5}":                            "memory_share",
		"burn: {fleet_tolerance: 0}":                           "is 0",
		"burn: {fleet_tolerance: 0.9}":                         "fleet_tolerance",
		"burn: {copy_size: 1000}":                              "must be a multiple of 4 KiB",
		"duration: 1m, burn: {warm_up: 1m}":                    "leaves nothing",
		"duration: 1m, burn: {interval: 2m}":                   "is longer than the duration",
		"duration: 1h, burn: {interval: 6m}":                   "must be at most 5m",
	} {
		if _, err := planBurn(keys, Flags{}); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "c.yaml:4:") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
	for keys, want := range map[string]string{"burn: {tests: [gemm]}": "does not run", "burn: {warm_up: 2m}": "too short"} {
		if _, err := planBurn(keys, Flags{Duration: schemas.Duration(time.Minute)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s with --duration: got %v, want %q", keys, err, want)
		}
	}
}
