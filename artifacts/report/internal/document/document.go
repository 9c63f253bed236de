// Package document lays out a report as HTML, as Markdown or as text for a terminal. It knows
// nothing of runs. Every string in it is plain text, whatever it holds: no caller escapes.
package document

import (
	"slices"

	g "maragu.dev/gomponents"
)

// A Document opens with its verdict.
type Document struct {
	Title, Subject string
	// Parties say whom the document is for and from, above the verdict.
	Parties Facts
	Verdict Verdict
	// Notices limit what the verdict means, and stand right under it.
	Notices []Fact
	// Figures are the few numbers that a reader takes away.
	Figures []Fact
	// Cover has the tables of the first page. A document that has any prints its sections from the second page on.
	Cover    []Block
	Facts    Facts
	SignOff  *SignOff
	Sections []Section
	Footer   string
}

// A SignOff is where people sign, beside the Record that they vouch for.
type SignOff struct {
	Statement string
	Record    Fact
	Signers   []Signer
}

// A Signer has a place to sign. The name is empty if it is to be filled in by hand.
type Signer struct{ Role, Name string }

// A Verdict is a word, a sentence and the reasons.
type Verdict struct {
	Tone          Tone
	Word, Summary string
	Reasons       []Fact
}

// A Tone is shown by a sign as well as by a colour.
type Tone string

// The tones. Open is for what was not shown either way, and Mended for what is good after having been bad.
const (
	Good   Tone = "good"
	Bad    Tone = "bad"
	Open   Tone = "open"
	Mended Tone = "mended"
)

// A Fact is a labelled text. Link is the id of a section or sheet that says more.
type Fact struct {
	Label, Text, Note, Link string
	Tone                    Tone
}

// A Section without blocks is left out.
type Section struct {
	ID, Title string
	// Group, if set, is the one entry in the navigation for all the sections that have it.
	Group  string
	Blocks []Block
}

func (d Document) filledSections() []Section {
	return slices.DeleteFunc(slices.Clone(d.Sections), func(s Section) bool { return len(s.Blocks) == 0 })
}

// A Block is a piece of a section.
type Block interface {
	html() g.Node
	markdown(*markdown)
	text(terminal)
}

// A Paragraph is running text, if it has any.
type Paragraph string

// An Aside is a paragraph about charts or sheets. Markdown leaves it out with them.
type Aside string

// A Heading divides a section.
type Heading string

// A List has a bullet for each text.
type List []string

// Lines are like a List, but on a terminal the next block follows right below them.
type Lines []string

func (l Lines) html() g.Node         { return List(l).html() }
func (l Lines) markdown(m *markdown) { List(l).markdown(m) }

// Facts leave out those without a text.
type Facts []Fact

// Filled returns the facts that have a text.
func (f Facts) Filled() Facts {
	return slices.DeleteFunc(slices.Clone(f), func(fact Fact) bool { return fact.Text == "" })
}

// Code keeps its lines and spaces.
type Code struct{ Caption, Text string }

// A Fold is closed on the screen until the reader opens it, and open on paper. Markdown leaves it out.
type Fold struct {
	Title  string
	Blocks []Block
	// ScreenOnly keeps it off paper too, unless it has been opened.
	ScreenOnly bool
}

// Sheets hold the details of many like things, as only HTML has room for.
type Sheets []Sheet

// A Sheet that is Tucked away appears when a link leads to it.
type Sheet struct {
	ID, Title, Note string
	Status          Cell
	Tucked          bool
	Blocks          []Block
}

// A Table leaves out the columns in which no row has a text. If it is long only its
// first rows show at once, so those that matter most should come first.
type Table struct {
	Columns []Column
	Rows    [][]Cell
	// Pinned is how many of the first rows show at once, however long the table is.
	Pinned int
	// Grid shades each cell by its tone.
	Grid bool
}

// A Column may share the heading Over with its neighbours.
type Column struct {
	Title, Over string
	Kind        Kind
}

// A Kind says how a column is set. The zero value is for short texts, which are not broken.
type Kind string

// The kinds of column.
const (
	Number Kind = "number"
	Name   Kind = "name"
	Prose  Kind = "prose"
	// Nodes is for lists that may be long, and must not crowd out the other columns.
	Nodes Kind = "nodes"
)

// A Cell may have a Note in small print, and a Bar that draws a fraction to either side of zero.
type Cell struct {
	Text, Note, Link string
	Tone             Tone
	Bar              *float64
}

// Cells makes a plain cell of each text.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Add appends a row that is made of the given parts.
func (t *Table) Add(parts ...[]Cell) { t.Rows = append(t.Rows, slices.Concat(parts...)) }

func (t Table) filledColumns() (indexes []int) {
	for i := range t.Columns {
		if slices.ContainsFunc(t.Rows, func(row []Cell) bool { return row[i].Text != "" }) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
