package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	"muster/runner/internal/stage/diagnose/search"
	"muster/runner/verdict"
	"muster/schemas"
)

// diagnosisCases is empty, since what is tested depends on what is found.
func diagnosisCases(*config.Setup) []schemas.Case { return []schemas.Case{} }

// An inquiry carries out the rounds of a search, and keeps the diagnosis in run.json.
type inquiry struct {
	*session
	search search.Search
	// method is what each test runs, but for its split and the pairs' variables.
	method    schemas.Resolved
	startedBy string
	// after and checks are the nodes' health over all rounds.
	after  []check.PostCaseHealth
	checks []schemas.Check
}

func (s *session) diagnose(ctx context.Context) { s.inquire(ctx, schemas.Case{}) }

func (s *session) runAndDiagnose(ctx context.Context) {
	s.runCases(ctx)
	if !s.config.Diagnose.OnFailedGate || s.config.Run.NumRanks == 1 || ctx.Err() != nil || s.fleet.Loss() != nil {
		return
	}
	cases := s.record.snapshot().Cases
	if i := slices.IndexFunc(cases, missedBandwidth); i >= 0 {
		s.inquire(ctx, cases[i])
	}
}

// missedBandwidth passes over a gate that failed for want of a measurement.
func missedBandwidth(c schemas.Case) bool {
	return slices.ContainsFunc(c.Checks, func(gate schemas.Check) bool {
		return (gate.Name == schemas.CheckBusBW || gate.Name == schemas.CheckBWDip) && gate.Status == schemas.Failed && gate.Measured != nil
	})
}

// inquire runs a whole search, with the variables of the case that has started it, if any.
func (s *session) inquire(ctx context.Context, cause schemas.Case) {
	settings, err := s.Setup.DiagnoseSettings()
	if err != nil {
		s.stop(err.Error(), nil)
		return
	}
	s.record.update(func(run *schemas.Run) { run.Config.Diagnose = settings })
	q := &inquiry{
		session: s, method: s.testMethod(cause.Resolved.Env), startedBy: cause.CaseID, after: make([]check.PostCaseHealth, len(s.fleet.Nodes)),
		search: search.Search{RanksPerNode: s.config.Run.RanksPerNode, Settings: settings, Tolerance: s.config.Validation.Tolerance},
	}
	unfit := unfitNodes(s.record.snapshot().Preflight)
	for _, node := range s.cluster.Nodes {
		q.search.Nodes = append(q.search.Nodes, search.Node{Name: node.Name, Rack: node.Rack, Unfit: unfit[node.Name]})
	}
	s.fleet.Abort(ctx) // the preflight's ranks

	var due time.Time
	for q.noteLosses() && ctx.Err() == nil {
		round, more := q.search.Next()
		if !more {
			break
		}
		// Late in a search of half a million pairs, a conclusion takes seconds.
		if start := time.Now(); start.After(due) {
			q.publish("")
			due = start.Add(20 * time.Since(start))
		}
		q.search.Rounds = append(q.search.Rounds, q.measureRound(ctx, round))
	}
	q.inspect(ctx)
	if q.noteLosses() && ctx.Err() == nil {
		q.publish(verdict.Problems(q.checks))
	} else {
		q.publish("the search was cut short")
	}
}

// noteLosses tells the search of the nodes that are gone. If all are, it stops the run and returns false.
func (q *inquiry) noteLosses() bool {
	if !slices.ContainsFunc(q.fleet.Nodes, (*fleet.Node).Alive) {
		if loss := q.fleet.Loss(); loss != nil {
			q.stop("every node is gone: "+loss.Message, loss)
		}
		return false
	}
	for i, n := range q.fleet.Nodes {
		if node := &q.search.Nodes[i]; node.Lost == nil {
			node.Lost = q.fleet.LossOf(n)
		}
	}
	return true
}

// inspect looks at what the nodes have logged and counted. That accuses nobody by
// itself, since a broken node makes errors on its partners too.
func (q *inquiry) inspect(ctx context.Context) {
	tested, after := q.cluster, []check.PostCaseHealth(nil)
	tested.Nodes = nil
	q.inspectNodes(ctx, q.after)
	for i := range q.after {
		if q.search.Nodes[i].Unfit == nil {
			tested.Nodes, after = append(tested.Nodes, q.cluster.Nodes[i]), append(after, q.after[i])
		}
	}
	if ctx.Err() == nil {
		q.checks = tested.AroundCase(after)
	}
}

// publish records what is known. With a doubt, that cannot be healthy.
func (q *inquiry) publish(doubt string) {
	d := q.search.Conclude()
	d.StartedBy, d.Size, d.Checks = q.startedBy, q.cluster.Needs.Largest, q.checks
	d.Env = withRing(q.method.Env)
	if doubt != "" {
		d.Doubts = append(d.Doubts, doubt)
		if d.Outcome == schemas.DiagnosisHealthy {
			d.Outcome = schemas.DiagnosisInconclusive
		}
	}
	for i := range d.Suspects {
		q.describe(&d.Suspects[i])
	}
	if q.Setup.Cluster == nil {
		d.Exclude = nil
	} else if q.Setup.Exclusion != nil && len(d.Exclude) > 0 {
		d.Exclude = slices.Concat(q.Setup.Exclusion.Nodes, d.Exclude)
	}
	if q.search.Settings.Limits != q.config.Diagnose.Limits && len(d.MissedLimits) > 0 {
		d.Notes = append(d.Notes, "all_reduce's threshold serves as a limit; if only Tree or NVLS can reach it, set diagnose.limits")
	}
	if cluster := q.Setup.Cluster; cluster != nil && len(cluster.Nodes) > len(d.Nodes) {
		d.NotCovered = append(d.NotCovered, fmt.Sprintf("the spares, %d of the cluster's %d nodes", len(cluster.Nodes)-len(d.Nodes), len(cluster.Nodes)))
	}
	q.record.update(func(run *schemas.Run) { run.Diagnosis = d })
}

// describe adds what the nodes have told of a suspect: its hardware, and its errors.
func (q *inquiry) describe(suspect *schemas.Suspect) {
	if len(suspect.Nodes) != 1 {
		return
	}
	node := q.cluster.Nodes[slices.IndexFunc(q.cluster.Nodes, func(n check.Node) bool { return n.Name == suspect.Nodes[0] })]
	if rail := suspect.Rail; rail != nil && *rail < len(node.Ranks) && node.Ranks[*rail].GPU != nil {
		suspect.GPU = node.Ranks[*rail].GPU
		suspect.NICs = node.NearestPorts(suspect.GPU)
	}
	for _, c := range q.checks {
		if c.Status == schemas.Failed && slices.Contains(c.Nodes, node.Name) {
			suspect.Evidence = append(suspect.Evidence, check.FindingsFor(c, node.Name)...)
		}
	}
}

// unfitNodes gives what the preflight has found wrong with each node.
func unfitNodes(preflight []schemas.Check) map[string][]string {
	unfit := map[string][]string{}
	for _, c := range preflight {
		// Two names for one machine are the cluster file's fault.
		if c.Status == schemas.Failed && c.Name != schemas.CheckDistinctNodes {
			for _, node := range c.Nodes {
				unfit[node] = append(unfit[node], check.FindingsFor(c, node)...)
			}
		}
	}
	return unfit
}

// canDoWithoutUnfit reports whether some nodes are fit, and pass the preflight among themselves.
func (s *session) canDoWithoutUnfit(preflight []schemas.Check) bool {
	unfit, rest := unfitNodes(preflight), s.cluster
	rest.Nodes = slices.DeleteFunc(slices.Clone(rest.Nodes), func(n check.Node) bool { return unfit[n.Name] != nil })
	return len(rest.Nodes) > 0 && verdict.Problems(rest.Preflight()) == ""
}

func concludeDiagnosis(run *schemas.Run) {
	status := &run.Summary.OverallStatus
	switch {
	case run.Error != "":
	case run.Diagnosis.Outcome == schemas.DiagnosisSuspects || run.Diagnosis.Outcome == schemas.DiagnosisBelowLimit:
		*status = schemas.RunFailed
	case run.Diagnosis.Outcome == schemas.DiagnosisInconclusive && *status == schemas.RunPassed:
		*status = schemas.RunInconclusive
	}
}
