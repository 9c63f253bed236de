package config

import (
	"strings"
	"testing"
)

func TestMistakesInAFabricStage(t *testing.T) {
	for keys, want := range map[string]string{
		"size: 100":                           "multiple of 8",
		"queue_pairs: 33":                     "queue_pairs",
		"duration: 2h":                        "at most 1h",
		"slow_by: 0":                          "half of all nodes",
		"min_rate_share: 80":                  "if you mean 80%, write the % sign",
		"tests: [write, write]":               "listed twice",
		"tests: [read], limits: {write: 300}": "never be evaluated",
		"limits: {reach: 1}":                  "takes no limit",
		"limits: {write: 0}":                  "more than 0",
		"limits: {wirte: 300}":                "wirte",
		"tests: [reach], memory: [gpu]":       "only the bandwidth tests",
	} {
		text := "rccl:\n  artifacts: {output_dir: runs}\n  stages: [{name: links, kind: fabric, fabric: {" + keys + "}}]\n"
		_, err := Load(Sources{ConfigFile: "config.yaml", ConfigText: text})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.yaml:3") {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
