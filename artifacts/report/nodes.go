package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// A standing is what a stage, or the whole run, has shown of a node. The worst comes first.
type standing int

const (
	atFault standing = iota
	// notCleared is a node in which no fault was found, but which has not passed either.
	notCleared
	// partlyTested is a node that some stages did not use, and that has passed the others.
	partlyTested
	cleared
	untested
)

// A nodeRecord is one node in one stage, over all attempts.
type nodeRecord struct {
	verdict.NodeOutcome
	// attempt is the last one that tested the node.
	attempt int
	// failure is the first one that the node is at fault for, and shared the first of its units that no node is at fault for.
	failure, shared *unitFailure
	// These list the earlier attempts with a failure of each of those two sorts.
	failedIn, sharedIn []int
}

// A nodeResult is a node's row in the table of node by stage.
type nodeResult struct {
	name     string
	standing standing
	// repaired says that the node was at fault in an earlier attempt.
	repaired bool
	cells    []doc.Cell
}

func (s *stage) recordNodes(outcomes map[string]verdict.NodeOutcome) {
	s.nodes = map[string]*nodeRecord{}
	for name, outcome := range outcomes {
		s.nodes[name] = &nodeRecord{NodeOutcome: outcome}
	}
	for _, unit := range s.Units {
		for _, name := range unit.Nodes {
			s.nodes[name].attempt = max(s.nodes[name].attempt, unit.Attempt)
		}
	}
	for _, f := range s.failures {
		for _, part := range f.byNode() {
			for _, record := range s.recordsOf(part.atFault) {
				record.failure = cmp.Or(record.failure, part)
			}
		}
		for _, record := range s.recordsOf(f.sharedBy()) {
			record.shared = cmp.Or(record.shared, f)
		}
	}
	for _, f := range s.earlierFailures {
		for _, record := range s.recordsOf(f.atFault) {
			record.failedIn = append(record.failedIn, f.unit.Attempt)
		}
		for _, record := range s.recordsOf(f.sharedBy()) {
			record.sharedIn = append(record.sharedIn, f.unit.Attempt)
		}
	}
}

// recordsOf leaves out the nodes that the stage no longer has.
func (s *stage) recordsOf(names []string) []*nodeRecord {
	records := each(names, func(name string) *nodeRecord { return s.nodes[name] })
	return filter(records, func(record *nodeRecord) bool { return record != nil })
}

// nodeCell words what the stage has shown of one of its nodes.
func (s *stage) nodeCell(r *nodeRecord) (doc.Cell, standing) {
	unitNoun := cmp.Or(when(s.Scope == schemas.ScopePair, "its pair"), when(s.Scope == schemas.ScopeRack, "its rack"), "the stage")
	history := joined("; ",
		when(len(r.failedIn) > 0, "failed in "+attemptList(r.failedIn)),
		when(len(r.sharedIn) > 0, unitNoun+" failed in "+attemptList(r.sharedIn)))
	switch {
	case r.AtFault:
		return doc.Cell{Text: "failed", Tone: doc.Bad, Note: joined("; ", valueOf(r.failure).cause, history)}, atFault
	case s.Status == schemas.StageSkipped:
		return doc.Cell{Text: "skipped", Tone: doc.Open, Note: history}, notCleared
	case r.shared != nil && s.Scope == schemas.ScopePair:
		return doc.Cell{Text: "not cleared", Tone: doc.Open, Note: joined("; ", r.shared.unitName()+" failed", history)}, notCleared
	case r.shared != nil || r.Status == schemas.StageFailed:
		return doc.Cell{Text: "not cleared", Tone: doc.Open, Note: joined("; ", unitNoun+" failed", history)}, notCleared
	case r.Status != schemas.StagePassed:
		return doc.Cell{Text: stageWord(r.Status), Tone: doc.Open, Note: history}, notCleared
	default:
		return passCell(r.attempt, history), cleared
	}
}

// passCell keeps a pass after failures from looking like a pass at the first try.
func passCell(attempt int, history string) doc.Cell {
	if history != "" {
		return doc.Cell{Text: fmt.Sprint("passed in attempt ", attempt), Tone: doc.Mended, Note: history}
	}
	return doc.Cell{Text: "passed", Tone: doc.Good, Note: when(attempt > 1, fmt.Sprint("in attempt ", attempt))}
}

// attemptList gives "attempt 1" or "attempts 1, 2".
func attemptList(numbers []int) string {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	texts := each(numbers, func(number int) string { return fmt.Sprint(number) })
	return "attempt" + when(len(numbers) > 1, "s") + " " + strings.Join(texts, ", ")
}

func stageWord(status schemas.StageStatus) string {
	if status == schemas.StageSkipped {
		return string(status)
	}
	return string(outcomeOf(schemas.RunStatus(status)))
}

// nodeResults has the nodes that the run selected, and then any other that a stage names.
func (v *view) nodeResults() []*nodeResult {
	names := slices.Clone(v.Cluster.SelectedNodes)
	excludedBy := map[string]int{}
	repaired := map[string]bool{}
	for i, s := range v.stages {
		for _, unit := range s.Units {
			names = append(names, unit.Nodes...)
		}
		for _, name := range s.Excluded {
			excludedBy[name] = i
		}
		for _, f := range s.earlierFailures {
			for _, name := range f.atFault {
				repaired[name] = true
			}
		}
	}
	undecided := map[string]bool{}
	for _, name := range verdict.Summarize(v.Run).Nodes.Undecided {
		undecided[name] = true
	}
	return each(distinct(names), func(name string) *nodeResult {
		node := &nodeResult{name: name, standing: untested, repaired: repaired[name]}
		missed := false
		for i, s := range v.stages {
			by, excluded := excludedBy[name]
			switch record := s.nodes[name]; {
			case excluded && by < i:
				node.cells = append(node.cells, doc.Cell{Text: "left out"})
			case record == nil:
				node.cells = append(node.cells, doc.Cell{Text: "not tested"})
				missed = true
			default:
				cell, own := s.nodeCell(record)
				node.cells = append(node.cells, cell)
				node.standing = min(node.standing, own)
			}
		}
		if undecided[name] {
			node.standing = min(node.standing, notCleared)
		}
		if missed && node.standing == cleared {
			node.standing = partlyTested
		}
		return node
	})
}

func (n *nodeResult) statusCell() doc.Cell {
	switch {
	case n.standing == atFault:
		return doc.Cell{Text: "failed", Tone: doc.Bad}
	case n.standing == notCleared:
		return doc.Cell{Text: "not cleared", Tone: doc.Open}
	case n.standing == partlyTested:
		return doc.Cell{Text: "partly tested", Tone: doc.Open}
	case n.standing == untested:
		return doc.Cell{Text: "not tested", Tone: doc.Open}
	case n.repaired:
		return doc.Cell{Text: "passed", Tone: doc.Mended, Note: "after a failure"}
	default:
		return doc.Cell{Text: "passed", Tone: doc.Good}
	}
}

func nodeNames(nodes []*nodeResult) []string {
	return each(nodes, func(n *nodeResult) string { return n.name })
}

func (v *view) nodesThatAre(wanted standing) []string {
	return nodeNames(filter(v.nodes, func(n *nodeResult) bool { return n.standing == wanted }))
}

// nodeFacts list the nodes at fault, and all the others. A list of others that has more than room characters is left to the table.
func (v *view) nodeFacts(room int) (bad, others []doc.Fact) {
	list := func(wanted standing, tone doc.Tone, label string) []doc.Fact {
		names := v.nodesThatAre(wanted)
		if len(names) == 0 {
			return nil
		}
		text := words.Nodes(names)
		if len(text) > room && wanted != atFault {
			text = "the report's table of nodes lists them"
		}
		return []doc.Fact{{Tone: tone, Label: words.Count(len(names), "node") + " " + label, Text: text, Link: nodesID}}
	}
	if v.outcome() != preflightOnly {
		others = list(cleared, doc.Good, "passed"+when(v.staged(), " every stage"))
	}
	others = slices.Concat(others,
		list(notCleared, doc.Open, "neither passed nor at fault"),
		list(partlyTested, doc.Open, "passed, but missed some stages"))
	return list(atFault, doc.Bad, "at fault"), others
}

// nodeBlocks is the table of node by stage. In a large run, nodes with the same results share a row.
func (v *view) nodeBlocks() []doc.Block {
	const maxUnfolded = 32
	// More stages than these do not fit across a page, and go into a further table.
	const maxStages = 7
	if len(v.nodes) == 0 {
		return nil
	}
	folded := len(v.nodes) > maxUnfolded
	nodes := slices.Clone(v.nodes)
	if folded {
		slices.SortStableFunc(nodes, func(a, b *nodeResult) int {
			return cmp.Or(cmp.Compare(a.standing, b.standing), trueFirst(a.repaired, b.repaired))
		})
	}
	blocks := []doc.Block{doc.Paragraph(joined(" ",
		when(folded, "Nodes with the same results share a row, and the worst come first."),
		when(len(v.nodesThatAre(notCleared)) > 0, "“Not cleared” means that the node has not passed, although no fault was found in the node itself."),
	))}
	tables := (len(v.stages) + maxStages - 1) / maxStages
	for i := range tables {
		blocks = append(blocks, v.nodeGrid(nodes, i*len(v.stages)/tables, (i+1)*len(v.stages)/tables, folded))
	}
	return blocks
}

// nodeGrid has the stages from one index up to another.
func (v *view) nodeGrid(nodes []*nodeResult, from, to int, folded bool) doc.Table {
	table := doc.Table{Grid: true, Columns: []doc.Column{{Title: "Node" + when(folded, "s"), Kind: doc.Name}, {Title: "Result"}}}
	for _, s := range v.stages[from:to] {
		table.Columns = append(table.Columns, doc.Column{Title: s.Name, Kind: doc.Name})
	}
	alike := func(n *nodeResult) string { return fmt.Sprint(when(!folded, n.name), n.statusCell(), n.cells[from:to]) }
	for _, row := range groupBy(nodes, alike) {
		count := len(row.items)
		names := doc.Cell{Text: words.Nodes(nodeNames(row.items)), Note: when(count > 1, words.Count(count, "node"))}
		table.Add([]doc.Cell{names, row.items[0].statusCell()}, row.items[0].cells[from:to])
	}
	table.Pinned = len(table.Rows)
	return table
}
