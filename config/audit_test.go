package config

import (
	"strings"
	"testing"
)

func TestMistakesInExpect(t *testing.T) {
	for expect, want := range map[string]string{
		"{kernal: 6.8}":                       "kernel",
		"{gpu_count: eight}":                  "is not a number",
		"{gpu_count: {min: nan}}":             "is not a number",
		"{gpu_count: {min: 8, below: 8}}":     "nothing is at least 8 and below 8",
		"{gpu_count: {least: 8}}":             "unknown key",
		"{memory: lots}":                      "is not a size",
		"{rocm: '>=6.3'}":                     "{min: ...}",
		"{rocm: {min: new}}":                  "is not a version",
		"{os: {min: 22}}":                     "has no meaning",
		"{acs: maybe}":                        "use on or off",
		"{kernel: ''}":                        "would match anything or nothing",
		"{kernel: '*'}":                       "would match anything or nothing",
		"{kernel: {}}":                        "says nothing",
		"{kernel_cmdline: []}":                "says nothing",
		"{kernel: }":                          "has no value",
		"{kernel: [[a]]}":                     "must be a single value",
		"{rocm: {min: '', values: ['6.4']}}":  "is empty",
		"{kernel_cmdline: [iommu=pt], os: a}": "",
	} {
		text := "rccl:\n  artifacts: {output_dir: runs}\n  stages:\n  - {name: a, kind: audit, expect: " + expect + "}\n"
		_, err := Load(Sources{ConfigFile: "plan.yaml", ConfigText: text})
		if want == "" && err == nil {
			continue
		}
		if err == nil || want == "" || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "plan.yaml:4") {
			t.Errorf("%s: got %v, want %q", expect, err, want)
		}
	}
}
