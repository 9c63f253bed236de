package regression

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func describe(runs []*schemas.Run) schemas.ComparedSide {
	first := runs[0]
	side := schemas.ComparedSide{Topology: first.Topology, EnvScript: first.Environment.EnvScript, Vars: first.Environment.CapturedVars}
	note := func(files *[]schemas.Library, file *schemas.Library) {
		if file != nil && !slices.Contains(*files, *file) {
			*files = append(*files, *file)
		}
	}
	for _, run := range runs {
		side.Runs = append(side.Runs, run.RunID)
		for _, node := range run.Cluster.Nodes {
			note(&side.Libraries, node.Library)
			note(&side.NetPlugins, node.NetPlugin)
		}
		for _, c := range run.Cases {
			note(&side.Libraries, c.Observed.Library)
		}
	}
	return side
}

// distinct lists the values that a trait has in the runs, without the empty one.
func distinct(runs []*schemas.Run, trait func(*schemas.Run) string) (values []string) {
	for _, run := range runs {
		if value := trait(run); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// A trait is something that both sides should share.
type trait struct {
	name string
	of   func(*schemas.Run) string
}

func differences(baseline, candidate []*schemas.Run, traits ...trait) (found []string) {
	for _, t := range traits {
		if len(distinct(slices.Concat(baseline, candidate), t.of)) > 1 {
			list := func(runs []*schemas.Run) string {
				return cmp.Or(strings.Join(distinct(runs, t.of), " and "), "unknown")
			}
			found = append(found, fmt.Sprintf("another %s: the baseline has %s, the candidate %s", t.name, list(baseline), list(candidate)))
		}
	}
	return found
}

// altered names the runs whose times cannot be relied on at all.
func altered(baseline, candidate []*schemas.Run) (found []string) {
	for _, run := range slices.Concat(baseline, candidate) {
		if run.Altered() {
			found = append(found, fmt.Sprintf("run %s was changed after muster wrote it", run.RunID))
		}
	}
	return found
}

// unlikeness lists the differences between the sides that would change the times whatever the candidate is.
func unlikeness(baseline, candidate []*schemas.Run) []string {
	for _, run := range slices.Concat(baseline, candidate) {
		if slices.ContainsFunc(verdict.PoolableStages(run), func(view schemas.StageView) bool { return view.Topology.NumRanks == 0 }) {
			return []string{fmt.Sprintf("run %s records no topology, or has several", run.RunID)}
		}
	}
	traits := topologyTraits(baseline, candidate)
	traits = append(traits, trait{"backend", func(run *schemas.Run) string { return string(run.Backend) }})
	return differences(baseline, candidate, traits...)
}

// topologyTraits has one trait for each stage, so that a stage that one side lacks does not hide a regression in another.
func topologyTraits(baseline, candidate []*schemas.Run) (traits []trait) {
	byStage := severalStages(baseline, candidate)
	nameOf := func(view schemas.StageView) string {
		if byStage {
			return "topology in stage " + view.Name
		}
		return "topology"
	}
	topologies := map[string]map[*schemas.Run]string{}
	for _, run := range slices.Concat(baseline, candidate) {
		for _, view := range verdict.PoolableStages(run) {
			name := nameOf(view)
			if topologies[name] == nil {
				topologies[name] = map[*schemas.Run]string{}
				traits = append(traits, trait{name, func(run *schemas.Run) string { return topologies[name][run] }})
			}
			topologies[name][run] = words.Topology(view.Topology)
		}
	}
	return traits
}

func gpuModel(run *schemas.Run) string {
	if nodes := run.Cluster.Nodes; len(nodes) > 0 && len(nodes[0].GPUs) > 0 {
		return nodes[0].GPUs[0].Model
	}
	return ""
}

// method gives the counts of iterations that a run's cases have.
func method(run *schemas.Run) string {
	var counts []string
	for _, view := range verdict.PoolableStages(run) {
		for _, c := range view.Cases {
			count := words.Count(c.Resolved.Iterations, "iteration")
			if c.Resolved.Iterations > 0 && !slices.Contains(counts, count) {
				counts = append(counts, count)
			}
		}
	}
	return strings.Join(counts, ", ")
}

func warnings(baseline, candidate []*schemas.Run) []string {
	found := differences(baseline, candidate, trait{"GPU", gpuModel}, trait{"method", method})
	nodes := func(run *schemas.Run) string { return strings.Join(run.Cluster.SelectedNodes, "\n") }
	if len(distinct(slices.Concat(baseline, candidate), nodes)) > 1 {
		found = append(found, "the runs were not all on the same nodes, so a difference may be the hardware's")
	}
	return found
}

// flaws says for each run of a side why its times cannot be trusted, or are not all there.
func flaws(side schemas.Side, runs []*schemas.Run) (found []string) {
	for _, run := range runs {
		if flaw := flawOf(side, run); flaw != "" {
			found = append(found, flaw)
		}
	}
	return found
}

func flawOf(side schemas.Side, run *schemas.Run) string {
	reasons := slices.DeleteFunc(verdict.Conclude(run).Reasons, func(reason verdict.Reason) bool { return harmless(run, reason) })
	if len(reasons) == 0 {
		return exclusionOf(side, run)
	}
	unsound := slices.DeleteFunc(slices.Clone(reasons), func(reason verdict.Reason) bool { return reason.Case == nil })
	switch {
	case len(unsound) > 0:
		return fmt.Sprintf("%s of the %s failed or did not finish in run %s, first %s: %s",
			words.Count(len(unsound), "case"), side, run.RunID, run.Cases[*unsound[0].Case].CaseID, words.FirstLine(unsound[0].Text))
	case reasons[0].Kind == verdict.ReasonError:
		return fmt.Sprintf("run %s of the %s had an error: %s", run.RunID, side, words.FirstLine(reasons[0].Text))
	default:
		return fmt.Sprintf("run %s of the %s has a failure: %s", run.RunID, side, words.FirstLine(reasons[0].Text))
	}
}

// exclusionOf is the flaw of a run that only missed its limits, but went on without the nodes that did.
func exclusionOf(side schemas.Side, run *schemas.Run) string {
	for _, stage := range run.Stages {
		if len(stage.Excluded) > 0 {
			nodes := words.Nodes(stage.Excluded)
			return fmt.Sprintf("run %s of the %s went on without %s after stage %s", run.RunID, side, nodes, stage.Name)
		}
	}
	return ""
}

// harmless reports whether a reason against a run's pass leaves its times fit to be compared.
func harmless(run *schemas.Run, reason verdict.Reason) bool {
	switch reason.Kind {
	case verdict.ReasonCaseFailed:
		c := run.Cases[*reason.Case]
		return c.FailedOnlyGates() && (c.Progress == "" || c.Progress == schemas.ProgressComplete)
	case verdict.ReasonUndecidedGate:
		return true
	case verdict.ReasonAltered, verdict.ReasonExcluded:
		return true // Each has a sentence of its own.
	case verdict.ReasonRecorded:
		return run.Summary.OverallStatus == "" // The sides of `muster ab` have no status of their own.
	default:
		return false
	}
}
