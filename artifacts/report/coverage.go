package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// This file says how much a run has covered: which nodes, how many of them together, and for how long.

// split is that of the stage's cases.
func (s *stage) split() schemas.Split {
	for _, c := range s.cases {
		if c.Resolved.Split != "" {
			return c.Resolved.Split
		}
	}
	return ""
}

// division says how the stage has divided its nodes. It is empty if they were all tested together.
func (s *stage) division() string {
	split := s.split()
	groups := "groups by the split " + string(split)
	switch split {
	case "":
		groups = ""
	case schemas.SplitNode:
		return "each node alone"
	case schemas.SplitRail:
		groups = "each rail alone"
	}
	units := map[schemas.Scope]string{
		schemas.ScopeNode: "each node alone", schemas.ScopePair: "pairs of nodes", schemas.ScopeRack: "each rack alone",
	}
	return joined(", ", units[s.Scope], groups)
}

// division is empty unless the run has divided its nodes in every stage that could have tested them together.
func (v *view) division() string {
	whole := func(s *stage) bool { return verdict.TimesCollectives(s.Kind) && s.division() == "" }
	if slices.ContainsFunc(v.stages, whole) {
		return ""
	}
	divided := filter(v.stages, func(s *stage) bool { return len(s.nodes) > 1 || s.split() != "" })
	return joined("; ", distinct(each(divided, (*stage).division))...)
}

// coverageNotices name what a reader would otherwise take the run to have tested.
func (v *view) coverageNotices() (notices []doc.Fact) {
	if division := v.division(); division != "" {
		notices = append(notices, doc.Fact{
			Label: "Not a test of the whole cluster",
			Text:  fmt.Sprintf("This run tested %s. No collective ran over all ranks together.", division),
		})
	}
	if unused := v.unusedNodes(); len(unused) > 0 {
		notices = append(notices, doc.Fact{
			Label: "Nodes not tested",
			Text:  fmt.Sprintf("This run did not use %s: %s.", v.unusedCount(), brief(words.Nodes(unused), 1)),
		})
	}
	return append(notices, v.changeNotices()...)
}

// unusedNodes were named, were not excluded, and were in no stage.
func (v *view) unusedNodes() []string {
	return distinct(slices.Concat(v.Cluster.UnusedNodes, v.nodesThatAre(untested)))
}

func (v *view) unusedCount() string {
	all := len(v.nodes) + len(v.Cluster.UnusedNodes) + len(valueOf(v.Exclusion).Nodes)
	return fmt.Sprintf("%d of the cluster's %d nodes", len(v.unusedNodes()), all)
}

// untestedRows has, as rows of the table "Not checked", the nodes and the stages that were left out.
func (v *view) untestedRows() (rows [][]doc.Cell) {
	add := func(what string, nodes []string, why string) {
		if len(nodes) > 0 {
			rows = append(rows, doc.Cells(what, words.Nodes(nodes), why))
		}
	}
	add("unused nodes", v.unusedNodes(), "they are in the cluster's list, but no stage needed them")
	add("excluded nodes", valueOf(v.Exclusion).Nodes, "they were left out of the run")
	for i, s := range v.stages {
		if i+1 < len(v.stages) {
			add("the stages after "+s.Name, s.Excluded, "they failed in "+s.Name+", and were left out from then on")
		}
		if s.Status == schemas.StageSkipped {
			add("stage "+s.Name, s.nodeNames(), cmp.Or(s.SkipReason, "the run ended before it"))
			continue
		}
		missed := filter(v.nodesThatAre(partlyTested), func(name string) bool { return s.nodes[name] == nil })
		add("stage "+s.Name, missed, "the stage did not use them")
	}
	return rows
}

func elapsed(d schemas.Duration) string { return doc.Elapsed(time.Duration(d).Seconds()) }

// requiredTime is how long the config asks the stage to last. Before release 0.3.0, only the cases recorded that.
func (s *stage) requiredTime() schemas.Duration {
	required := s.RequiredDuration
	for _, c := range s.cases {
		required = max(required, c.Resolved.Duration)
	}
	return required
}

// actualTime gives the time of the stage's longest unit. Its note has the pieces, and the unit that fell shortest.
func (s *stage) actualTime() doc.Cell {
	if s.ActualDuration == 0 || s.Status == schemas.StageSkipped {
		return doc.Cell{}
	}
	pieces := 0
	for _, unit := range s.Units {
		pieces = max(pieces, unit.Pieces)
	}
	cell := doc.Cell{Text: elapsed(s.ActualDuration), Note: when(pieces > 1, fmt.Sprintf("in %d pieces", pieces))}
	if s.ActualDuration < s.requiredTime() {
		cell.Tone = doc.Open
	} else if short := filter(s.Units, func(unit schemas.Unit) bool { return unit.Duration < s.requiredTime() }); len(short) > 0 {
		shortest := slices.MinFunc(short, func(a, b schemas.Unit) int { return cmp.Compare(a.Duration, b.Duration) })
		cell.Note = joined("; ", cell.Note, fmt.Sprintf("only %s on %s", elapsed(shortest.Duration), unitName(s.Scope, shortest)))
	}
	return cell
}

// timeSentence sets the time that a soak ran against the time that it had to. It is empty for a stage without a required time.
func (s *stage) timeSentence() string {
	required := s.requiredTime()
	actual := s.actualTime()
	noun := cmp.Or(when(verdict.TimesCollectives(s.Kind), "soak"), "stage")
	switch {
	case required == 0:
		return ""
	case actual.Text == "":
		return fmt.Sprintf("The required time of the %s is %s.", noun, elapsed(required))
	default:
		return joined(", ", fmt.Sprintf("The %s ran for %s of the required %s", noun, actual.Text, elapsed(required)), actual.Note) + "."
	}
}
