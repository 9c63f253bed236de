package report

import (
	"slices"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
)

// A section is all that one stage adds to the reports and to the terminal's summary.
// What every stage has, such as its status, its error and its checks, is shown without its help.
type section struct {
	// title heads the report of a run that has only this stage, and command is the one that makes such a run.
	title, command string
	// tally says in a sentence what became of the work, and shortTally does so on the terminal's last line.
	tally, shortTally string
	// figures are the few numbers at the top of the report.
	figures []doc.Fact
	// grounds are what a pass of the stage rests on.
	grounds []doc.Fact
	// notices stand right under the verdict, and gaps in the list of what it does not cover.
	notices []doc.Fact
	gaps    []gap

	// The blocks and tests cost time for a large run, so each is made only for the format that needs it.
	chapters func() []doc.Section
	terminal func() []doc.Block
	tests    func() []testGroup

	// onlyChecksNodes says that a pass of the stage is not yet a pass of the cluster.
	onlyChecksNodes bool
	// choosesRanks says that the stage has no ranks or takes their number from the nodes, so that the config's topology does not apply.
	choosesRanks bool
	// listsChecks has the terminal list the checks even if the summary is not verbose.
	listsChecks bool
	// listsCaseNotes says that the terminal's blocks already have the notes of the cases' checks.
	listsCaseNotes bool
	// listsUnitChecks says that they already have the failures and notes of the units' checks.
	listsUnitChecks bool
	// mayUseRDMA says that the stage can use RDMA even on the host backend.
	mayUseRDMA bool
}

// A gap is something that the verdict does not cover. It concerns the listed cases, or the whole stage if none are listed.
type gap struct {
	what, why string
	cases     []*caseView
}

// sections is the table of the kinds of stage. Each kind adds its row from its own file.
var sections = map[schemas.StageKind]func(*stage) section{}

func sectionOf(s *stage) (_ section, known bool) {
	build, known := sections[s.Kind]
	if !known {
		return unknownSection(s), false
	}
	return build(s), true
}

// basicSection assumes nothing about the stage's cases. Each kind starts from it, and changes what it shows better.
func basicSection(s *stage) section {
	return section{
		title:      acceptanceTitle,
		command:    "run",
		tally:      s.caseTally(),
		shortTally: s.shortCaseTally(),
		figures:    s.gateFigures(),
		grounds:    s.gateGrounds(),
		chapters: func() []doc.Section {
			return []doc.Section{s.gateChapter(), s.failureChapter(), s.chapter(casesID, "Cases", s.statusBlocks()), s.sheetChapter()}
		},
		terminal: func() []doc.Block { return append([]doc.Block{s.terminalGates()}, s.terminalFailures()...) },
		tests:    s.caseTests,
	}
}

// unknownSection is for a kind without a row in the table, such as one of a later release.
func unknownSection(s *stage) section {
	unknown := basicSection(s)
	unknown.listsChecks = true
	unknown.terminal = func() []doc.Block {
		checks := terminalTable("CHECK", "OF", "RESULT", "DETAIL")
		for _, c := range append(s.unitChecks(), s.caseChecks()...) {
			checks.Add(doc.Cells(string(c.Name), c.scope, string(c.Status), brief(c.Reason, 1)))
		}
		return slices.Concat([]doc.Block{checks, s.terminalGates()}, s.terminalFailures())
	}
	return unknown
}
