package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"muster/config"
	"muster/schemas"
)

// A cvsRun is the run.json of ROCm/cvs pull request 115.
type cvsRun struct {
	RunID    string `json:"run_id"`
	Topology schemas.Topology
	Cluster  struct {
		SelectedNodes []string `json:"selected_nodes"`
		LaunchHosts   []string `json:"launch_hosts"`
	}
	Config struct {
		Run struct {
			Collectives []string
			cvsParameters
		}
		Validation struct{ Profile schemas.Profile }
	}
	Environment struct {
		EnvScript    string      `json:"env_script"`
		CapturedVars schemas.Env `json:"captured_vars"`
	}
	Cases   []cvsCase
	Summary struct {
		CasesTotal    int    `json:"cases_total"`
		OverallStatus string `json:"overall_status"`
	}
}

type cvsCase struct {
	CaseID              string `json:"case_id"`
	Name, Status, Error string
	Resolved            cvsParameters
	Metrics             struct{ Rows []*record }
}

type cvsParameters struct {
	Collective, DataType        string
	StartSize                   scalar `json:"start_size"`
	EndSize                     scalar `json:"end_size"`
	StepFactor                  scalar `json:"step_factor"`
	Warmups, Iterations, Cycles scalar
	Env                         schemas.Env
}

func (in *input) readCVS(document []byte) (tests []*test, err error) {
	var run cvsRun
	if err := json.Unmarshal(document, &run); err != nil {
		return nil, fmt.Errorf("this is not what CVS writes: %w", err)
	}
	if t := run.Topology; min(t.NumRanks, t.RanksPerNode, t.RequiredNodes) < 0 || t.NumRanks > mostRanks {
		return nil, errors.New("this is not what CVS writes: its topology is out of range")
	}
	in.record.Format, in.record.Tool, in.record.MeasuredAt = schemas.ImportCVS, "CVS", run.RunID
	for _, c := range run.Cases {
		if c.CaseID != "preflight" {
			tests = append(tests, run.test(in, c))
			continue
		}
		// A failed preflight takes the place of all the cases.
		for _, collective := range run.Config.Run.Collectives {
			planned := cvsCase{Status: c.Status, Error: "preflight: " + c.Error, Resolved: run.Config.Run.cvsParameters}
			planned.Resolved.Collective = collective
			tests = append(tests, run.test(in, planned))
		}
	}
	allPassed := !slices.ContainsFunc(tests, func(t *test) bool { return len(t.problems) > 0 })
	if summary := run.Summary; len(tests) > 0 && allPassed && (summary.OverallStatus != "passed" || summary.CasesTotal != len(run.Cases)) {
		tests[len(tests)-1].failf(0, "the run's summary does not say that its %d cases passed", len(run.Cases))
	}
	return tests, nil
}

func (run *cvsRun) test(in *input, c cvsCase) *test {
	p := c.Resolved
	t := in.newTest(0)
	t.program, t.topology, t.group, t.backend = p.Collective, run.Topology, run.Topology, schemas.RCCL
	t.placements, t.lowersSilently = [2]bool{true, true}, true
	t.resolved = schemas.Resolved{DataType: dataType(p.DataType), Warmups: p.Warmups.whole(), Iterations: p.Iterations.whole(), Cycles: p.Cycles.whole(), Env: p.Env}
	// CVS spells out a case's variables in its id and name.
	if !slices.ContainsFunc(slices.Collect(maps.Keys(p.Env)), schemas.Variable.Secret) {
		t.caseID, t.caseName = c.CaseID, c.Name
	}
	if name := schemas.CollectiveName(p.Collective); slices.Contains(name.Choices(), p.Collective) {
		t.resolved.Collective = name
	}
	// CVS gives neither -o nor -r.
	if t.collective().Reduces() {
		t.resolved.Op = schemas.Sum
	}
	if t.collective().Rooted() {
		t.resolved.Root = new(0)
	}
	least, leastErr := config.ParseScalar[schemas.Size](string(p.StartSize))
	most, mostErr := config.ParseScalar[schemas.Size](string(p.EndSize))
	if leastErr == nil && mostErr == nil {
		const defaultStep = 1 << 20
		t.setRange(least, most, p.StepFactor.whole(), defaultStep)
	}
	for i, name := range run.Cluster.SelectedNodes {
		t.nodes = append(t.nodes, node{name: name})
		if i < len(run.Cluster.LaunchHosts) {
			t.nodes[i].host = run.Cluster.LaunchHosts[i]
		}
	}
	t.capture(run.Environment.CapturedVars)
	t.environment.EnvScript = run.Environment.EnvScript
	if run.Config.Validation.Profile.Gated() {
		t.notef("CVS's thresholds are not applied again, and those that it passed count for nothing here; `muster judge` applies thresholds")
	}

	if c.Status != "passed" {
		t.failf(0, "CVS says %s: %s", cmp.Or(c.Status, "nothing of it"), withoutSecrets(c.Error, p.Env, run.Environment.CapturedVars))
	}
	for _, row := range c.Metrics.Rows {
		row = cmp.Or(row, &record{})
		ranks := row.topology().NumRanks
		if collectiveOf(row.program()) != t.collective() || dataType(string(row.Type)) != t.resolved.DataType || ranks != 0 && ranks != t.topology.NumRanks {
			t.failf(0, "the row of %s bytes is of %s (%s) on %d ranks, not of this case", row.Size, row.program(), row.Type, cmp.Or(ranks, t.topology.NumRanks))
			continue
		}
		t.addRecord(0, row)
	}
	return t
}
