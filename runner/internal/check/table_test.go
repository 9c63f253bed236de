package check

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"muster/schemas"
)

func named(t *testing.T, checks []schemas.Check, name schemas.CheckName) schemas.Check {
	t.Helper()
	i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("there is no check %s", name)
	}
	return checks[i]
}

func TestAConfigCanNameEveryCheckOfTheTable(t *testing.T) {
	var names []string
	for _, d := range definitions() {
		// Ranks with different keys cannot connect, so there is nothing to gain by ignoring it.
		if d.name != schemas.CheckTLS && !slices.Contains(names, string(d.name)) {
			names = append(names, string(d.name))
		}
	}
	choices := schemas.HealthCheck("").Choices()
	if !slices.Equal(names, choices) {
		t.Errorf("the table has %v, but HealthCheck has %v", names, choices)
	}
}

func TestEveryFactIsShownOrCompared(t *testing.T) {
	for _, fact := range schemas.NodeFacts() {
		defined := slices.ContainsFunc(definitions(), func(d definition) bool { return d.name == fact.Check })
		if fact.Check != "" && (!defined || fact.Noun == "") {
			t.Errorf("%s needs a noun, and a check that is in the table", fact.Name)
		}
		if fact.Check == "" && fact.Label == "" && fact.Audited.Values == nil {
			t.Errorf("nothing uses %s", fact.Name)
		}
		if fact.Read == nil {
			continue
		}
		if value := fact.Read(schemas.Inventory{}); value != "" {
			t.Errorf("%s is %q on a node that reported nothing", fact.Name, value)
		}
	}
}

func TestAStageGetsOnlyTheChecksOfWhatItUses(t *testing.T) {
	for want, needs := range map[string]Needs{
		"[distinct_nodes kernel_log]":                                                      {},
		"[distinct_nodes gpus memory driver gpu_model kernel_log gpu_counters]":            {Ranks: true, GPUs: true, Bytes: 1},
		"[distinct_nodes rdma_ports memlock open_files firewall kernel_log rdma_counters]": {Ranks: true, RDMA: true},
	} {
		c := healthy()
		c.Needs = needs
		c.Config.Checks = schemas.ChecksConfig{Require: []schemas.HealthCheck{"library"}, Transport: "rdma"}
		for i := range c.Nodes {
			c.Nodes[i].Ranks[0].Software.Library = nil
			if !needs.Ranks {
				c.Nodes[i].Ranks = nil
			}
		}
		var names []schemas.CheckName
		for _, check := range c.Preflight() {
			names = append(names, check.Name)
			if check.Status != schemas.Passed {
				t.Errorf("%+v: got %+v", needs, check)
			}
		}
		for _, check := range c.AroundCase(make([]PostCaseHealth, len(c.Nodes))) {
			names = append(names, check.Name)
		}
		if fmt.Sprint(names) != want {
			t.Errorf("%+v: got %v, want %s", needs, names, want)
		}
	}
}

func TestMemoryIsHeldToWhatTheStageAllocates(t *testing.T) {
	c := healthy()
	c.Config.Run.EndSize = 512 << 30
	for bytes, want := range map[schemas.Size]schemas.CheckStatus{1 << 30: schemas.Passed, 1<<30 + 1: schemas.Failed} {
		c.Needs = Needs{Ranks: true, GPUs: true, Bytes: bytes}
		if check := named(t, c.Preflight(), schemas.CheckMemory); check.Status != want {
			t.Errorf("%v: got %+v", bytes, check)
		}
	}
}

func TestEveryFaultyNodeKeepsItsFindingAndTheRecordStaysSmall(t *testing.T) {
	for _, nodes := range []int{10, 1024} {
		var f Findings
		for i := range nodes {
			for port := range 8 {
				f.Fail(schemas.Finding{
					Node: fmt.Sprint("n", i), Subject: fmt.Sprint("mlx5_", port), Expected: "ACTIVE", Found: "DOWN",
					Message: fmt.Sprintf("port mlx5_%d:1 is DOWN", port),
				})
			}
		}
		check := f.Check(schemas.CheckRDMAPorts, "")
		for i := range nodes {
			own := FindingsFor(check, fmt.Sprint("n", i))
			if len(own) == 0 || own[0] != "rdma_ports: port mlx5_0:1 is DOWN" {
				t.Fatalf("node %d of %d has %q", i, nodes, own)
			}
		}
		if own := FindingsFor(check, "other"); own != nil {
			t.Errorf("a healthy node has %q", own)
		}
		text, err := json.Marshal(check)
		if err != nil || len(text) > 20<<10 {
			t.Errorf("the check takes %d bytes for %d nodes (%v)", len(text), nodes, err)
		}
	}
}
