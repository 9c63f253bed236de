package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// This file has the first page of an acceptance, which must stand alone for a reader who goes no further.

// isAcceptance reports whether the run gets a first page to sign, and the tables over all its stages and units.
func (v *view) isAcceptance() bool {
	only := v.stages[0]
	divided := len(only.Units) > 1 || only.Scope != schemas.ScopeCluster && only.Scope != ""
	_, known := sections[only.Kind]
	described := v.Config.Acceptance != schemas.AcceptanceConfig{}
	return v.staged() || divided || !known || described || len(v.Config.Stages) > 0 || len(v.Attempts) > 0
}

func (v *view) parties() doc.Facts {
	a := v.Config.Acceptance
	return doc.Facts{
		{Label: "Customer", Text: a.Customer}, {Label: "Site", Text: a.Site},
		{Label: "Contract", Text: a.Contract}, {Label: "Engineer", Text: a.Engineer},
	}.Filled()
}

// overall has the title, command, tallies and figures of the whole run. Those of a single stage are mostly the stage's own.
func (v *view) overall() section {
	whole := v.stages[0].section
	whole.tally = joined(" ", whole.tally, v.stages[0].timeSentence())
	if v.staged() {
		whole = v.planSection()
	}
	if len(v.Config.Stages) > 0 {
		whole.command = v.Command
	}
	if division := v.division(); division != "" {
		whole.tally = joined(" ", whole.tally, "It tested "+division+", not the whole cluster together.")
		if whole.title == acceptanceTitle {
			whole.title = "Partial test report"
		}
	}
	if len(v.Attempts) > 0 {
		whole.tally = joined(" ", whole.tally, fmt.Sprintf("This is attempt %d.", v.AttemptNumber()))
		whole.shortTally += fmt.Sprint(", in attempt ", v.AttemptNumber())
	}
	if v.acceptance && v.outcome() != preflightOnly {
		whole.figures = slices.Insert(slices.Clone(whole.figures), 0, v.nodeFigure())
	}
	if v.Imported != nil {
		whole.title = "Report on imported results"
	}
	whole.title = cmp.Or(v.Config.Acceptance.Title, whole.title)
	return whole
}

// planSection sums up a run of several stages. It gives the number of ranks only if that applies to some stage.
func (v *view) planSection() section {
	whole := section{title: acceptanceTitle, command: "run", figures: v.planFigures()}
	whole.shortTally = fmt.Sprintf("%d of %s passed", v.stagesPassed(), words.Count(len(v.stages), "stage"))
	whole.choosesRanks = !slices.ContainsFunc(v.stages, func(s *stage) bool { return !s.section.choosesRanks })
	if whole.choosesRanks {
		whole.shortTally += ", on " + words.Count(len(v.nodes), "node")
		whole.tally = whole.shortTally + "."
	} else {
		whole.tally = whole.shortTally + withTopology(v.Topology) + "."
	}
	return whole
}

func (v *view) stagesPassed() int {
	return len(filter(v.stages, func(s *stage) bool { return s.Status == schemas.StagePassed }))
}

func (v *view) nodeFigure() doc.Fact {
	bad := len(v.nodesThatAre(atFault))
	repaired := len(filter(v.nodes, func(n *nodeResult) bool { return n.repaired && n.standing == cleared }))
	return doc.Fact{
		Label: "Nodes passed", Text: fmt.Sprintf("%d of %d", len(v.nodesThatAre(cleared)), len(v.nodes)), Tone: badIf(bad > 0),
		Note: cmp.Or(when(bad > 0, fmt.Sprint(bad, " at fault")), when(repaired > 0, fmt.Sprint(repaired, " after a failure"))),
	}
}

func (v *view) planFigures() []doc.Fact {
	var figures []doc.Fact
	if limits := v.limits(); len(limits) > 0 {
		missed := slices.ContainsFunc(limits, func(l heldLimit) bool { return l.statusCell().Tone == doc.Bad })
		figures = append(figures, doc.Fact{
			Label: "Limits met", Text: fmt.Sprintf("%d of %d", len(filter(limits, heldLimit.met)), len(limits)), Tone: badIf(missed),
			Note: when(v.count(schemas.CaseSkipped) > 0, "skipped cases not counted"),
		})
	}
	figures = append(figures, v.wrongFigures()...)
	var total schemas.Duration
	for _, s := range filter(v.stages, func(s *stage) bool { return s.Status != schemas.StageSkipped }) {
		total += s.ActualDuration
	}
	if total > 0 {
		figures = append(figures, doc.Fact{Label: "Test time", Text: elapsed(total), Note: "replaced results not counted"})
	}
	return figures
}

// description says what the stage does, as in "collective, each node alone".
func (s *stage) description() string {
	together := when(len(s.nodes) > 1 && len(s.Units) == 1, words.Count(len(s.nodes), "node")+" together")
	return joined(", ", string(s.Kind), cmp.Or(s.division(), together))
}

func (s *stage) statusCell() doc.Cell {
	failedIn := s.failedIn()
	history := when(len(failedIn) > 0, "failed in "+attemptList(failedIn))
	if s.Status != schemas.StagePassed {
		return doc.Cell{Text: stageWord(s.Status), Tone: statusCell(s.Status).Tone, Note: history}
	}
	if history == "" {
		return statusCell(s.Status)
	}
	attempt := 0
	for _, unit := range s.Units {
		attempt = max(attempt, unit.Attempt)
	}
	return passCell(attempt, history)
}

// nodeCount says how many of the stage's nodes have passed it.
func (s *stage) nodeCount() string {
	if s.Status == schemas.StageSkipped {
		return ""
	}
	count := 0
	for _, record := range s.nodes {
		if _, own := s.nodeCell(record); own == cleared {
			count++
		}
	}
	return fmt.Sprintf("%d of %d", count, len(s.nodes))
}

// shownMargin leaves out a good margin of a stage that failed for another reason, where it would mislead.
func (s *stage) shownMargin() *float64 {
	r := s.narrowestMargin()
	if r == nil || s.Status != schemas.StagePassed && r.Status != schemas.Failed {
		return nil
	}
	return r.Margin
}

func (v *view) stageTable() doc.Table {
	table := doc.Table{Pinned: len(v.stages), Columns: []doc.Column{
		{Title: "Result"}, {Title: "Stage", Kind: doc.Name}, {Title: "Tests", Kind: doc.Name}, {Title: "Nodes passed", Kind: doc.Number},
		{Title: "Required", Kind: doc.Number}, {Title: "Actual", Kind: doc.Number}, {Title: "Worst margin", Kind: doc.Number},
	}}
	for _, s := range v.stages {
		margin := s.shownMargin()
		table.Add(
			[]doc.Cell{s.statusCell()},
			doc.Cells(s.Name, s.description(), s.nodeCount(), when(s.requiredTime() > 0, elapsed(s.requiredTime()))),
			[]doc.Cell{s.actualTime(), {Text: optionalPercent(margin), Bar: margin}})
	}
	return table
}

// signOff is nil for a run that nobody should sign.
func (v *view) signOff() *doc.SignOff {
	o := v.outcome()
	if o == altered || o == unfinished || o == preflightOnly {
		return nil
	}
	a := v.Config.Acceptance
	return &doc.SignOff{
		Statement: fmt.Sprintf("We confirm that the tests ran as this report records, with the verdict %s.", strings.ToUpper(string(o))),
		Record:    doc.Fact{Label: "Checksum of run.json", Text: cmp.Or(v.Checksum, "none"), Note: "muster verify checks the file against it."},
		Signers:   []doc.Signer{{Role: "Engineer", Name: a.Engineer}, {Role: joined(", ", "Customer", a.Customer)}},
	}
}

// planGrounds are what the pass of several stages rests on. The table of stages and the figures have the rest.
func (v *view) planGrounds() []doc.Fact {
	tolerated := len(filter(v.limits(), func(l heldLimit) bool { return l.met() && l.worst().tolerated() && isThreshold(l.worst().Check) }))
	if tolerated == 0 {
		return nil
	}
	text := words.Count(tolerated, "limit") + " missed, but by less than the tolerance."
	return []doc.Fact{{Tone: doc.Open, Label: "Within tolerance", Text: text, Link: limitsID}}
}
