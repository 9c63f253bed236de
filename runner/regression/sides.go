package regression

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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

// distinct lists what the runs have of a trait, leaving out those that do not tell.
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

// unlikeness says why a difference in time would be none of the candidate's doing.
func unlikeness(baseline, candidate []*schemas.Run) []string {
	for _, run := range slices.Concat(baseline, candidate) {
		if run.Topology.NumRanks == 0 {
			return []string{fmt.Sprintf("run %s does not tell its topology, or has several", run.RunID)}
		}
	}
	return differences(baseline, candidate,
		trait{"topology", func(run *schemas.Run) string { return words.Topology(run.Topology) }},
		trait{"backend", func(run *schemas.Run) string { return string(run.Backend) }})
}

func warnings(baseline, candidate []*schemas.Run) []string {
	found := differences(baseline, candidate,
		trait{"GPU", func(run *schemas.Run) string {
			if nodes := run.Cluster.Nodes; len(nodes) > 0 && len(nodes[0].GPUs) > 0 {
				return nodes[0].GPUs[0].Model
			}
			return ""
		}},
		trait{"method", func(run *schemas.Run) string {
			if len(run.Cases) == 0 || run.Cases[0].Resolved.Iterations == 0 {
				return ""
			}
			return words.Count(run.Cases[0].Resolved.Iterations, "iteration")
		}})
	all := slices.Concat(baseline, candidate)
	if len(distinct(all, func(run *schemas.Run) string { return strings.Join(run.Cluster.SelectedNodes, "\n") })) > 1 {
		found = append(found, "the runs were not all on the same nodes, so a difference may be the hardware's")
	}
	for _, run := range all {
		if run.Edited {
			found = append(found, fmt.Sprintf("run %s was changed after muster wrote it", run.RunID))
		}
	}
	for _, run := range candidate {
		if run.Checksum != "" && !run.Edited && slices.ContainsFunc(baseline, func(other *schemas.Run) bool { return other.Checksum == run.Checksum && !other.Edited }) {
			found = append(found, fmt.Sprintf("run %s is on both sides", run.RunID))
		}
	}
	return found
}

// flaws says why a side's times cannot be trusted, or are not all there. A case
// that only missed its thresholds was measured soundly.
func flaws(side schemas.Side, runs []*schemas.Run) (found []string) {
	for _, run := range runs {
		unsound := slices.DeleteFunc(slices.Clone(run.Cases), func(c schemas.Case) bool {
			return c.Status == schemas.CasePassed || c.FailedOnlyGates()
		})
		switch {
		case len(unsound) == 0 && run.Error != "":
			found = append(found, fmt.Sprintf("run %s of the %s had an error: %s", run.RunID, side, words.FirstLine(run.Error)))
		case len(unsound) > 0:
			found = append(found, fmt.Sprintf("%s of the %s failed or did not finish in run %s, first %s: %s",
				words.Count(len(unsound), "case"), side, run.RunID, unsound[0].CaseID, words.FirstLine(unsound[0].Error)))
		}
	}
	return found
}
