package document

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"muster/schemas/words"
)

// ticketBytes is the most that GitHub takes in an issue or a comment.
const ticketBytes = 65536

// A markdown is the text so far. Of each table and list it takes the first maxRows.
type markdown struct {
	strings.Builder
	maxRows int
}

// WriteMarkdown writes GitHub's flavour, with tables cut so short that the whole fits a ticket.
func (d Document) WriteMarkdown(w io.Writer) error {
	for rows := wholeUpTo; ; rows /= 2 {
		m := &markdown{maxRows: rows}
		d.markdown(m)
		if m.Len() <= ticketBytes || rows == 1 {
			_, err := io.WriteString(w, m.String())
			return err
		}
	}
}

func (d Document) markdown(m *markdown) {
	m.block("# %s: %s", inline(d.Title), inline(d.Subject))
	m.facts(d.Parties)
	m.block("**%s %s.** %s", signs[d.Verdict.Tone], inline(strings.ToUpper(d.Verdict.Word)), inline(d.Verdict.Summary))
	m.facts(d.Verdict.Reasons)
	for _, notice := range d.Notices {
		m.block("> **%s.** %s", inline(notice.Label), inline(notice.Text))
	}
	m.block("## Summary")
	m.facts(append(Facts(d.Figures).Filled(), d.Facts.Filled()...))
	for _, block := range d.Cover {
		block.markdown(m)
	}
	if d.SignOff != nil {
		d.SignOff.markdown(m)
	}
	for _, section := range d.filledSections() {
		body := &markdown{maxRows: m.maxRows}
		for _, block := range section.Blocks {
			block.markdown(body)
		}
		if body.Len() > 0 {
			m.block("## %s", inline(section.Title))
			m.WriteString(body.String())
		}
	}
	fmt.Fprintf(m, "---\n\n%s\n", inline(d.Footer))
}

func (s SignOff) markdown(m *markdown) {
	const blank = "…………………………"
	m.block("## Signatures")
	m.block("%s", inline(s.Statement))
	m.facts([]Fact{s.Record})
	fmt.Fprintln(m, "| For | Name | Date and signature |\n| --- | --- | --- |")
	m.lines(len(s.Signers), func(i int) string {
		cell := func(text string) string { return cmp.Or(strings.ReplaceAll(inline(text), "|", `\|`), blank) }
		return fmt.Sprintf("| %s | %s | %s |", cell(s.Signers[i].Role), cell(s.Signers[i].Name), blank)
	})
}

var signs = map[Tone]string{Good: "✓", Bad: "✗", Open: "○", Mended: "↻"}

func (m *markdown) block(format string, args ...any) { fmt.Fprintf(m, format+"\n\n", args...) }

// lines writes a block of count lines.
func (m *markdown) lines(count int, line func(int) string) {
	for i := range count {
		m.WriteString(line(i) + "\n")
	}
	if count > 0 {
		m.WriteString("\n")
	}
}

// firstLines writes as many lines as there is room for. Pinned ones get more room.
func (m *markdown) firstLines(count, pinned int, line func(int) string) {
	const pinnedFactor = 16
	room := max(m.maxRows, min(pinned, pinnedFactor*m.maxRows))
	m.lines(min(count, room), line)
	if count > room {
		m.block("*And %d more, which the HTML report shows.*", count-room)
	}
}

func (m *markdown) facts(facts []Fact) {
	m.lines(len(facts), func(i int) string {
		content := Cell{Text: facts[i].Text, Note: facts[i].Note}.markdown()
		if facts[i].Label == "" {
			return "- " + content
		}
		return "- **" + inline(facts[i].Label) + ":** " + content
	})
}

func (p Paragraph) markdown(m *markdown) {
	if p != "" {
		m.block("%s", inline(string(p)))
	}
}

func (Aside) markdown(*markdown)       {}
func (t Heading) markdown(m *markdown) { m.block("### %s", inline(string(t))) }
func (f Facts) markdown(m *markdown)   { m.facts(f.Filled()) }
func (Fold) markdown(*markdown)        {}
func (Sheets) markdown(*markdown)      {}
func (Charts) markdown(*markdown)      {}
func (HeatMap) markdown(*markdown)     {}

func (l List) markdown(m *markdown) {
	m.firstLines(len(l), 0, func(i int) string { return "- " + inline(l[i]) })
}

func (c Code) markdown(m *markdown) {
	const bytesForRow = 200
	content := words.Printable(c.Text)
	if c.Caption != "" {
		m.block("%s:", inline(c.Caption))
	}
	// Half a command or config would be worse than none.
	if len(content) > m.maxRows*bytesForRow {
		m.block("*Too long for a ticket; the HTML report has it.*")
		return
	}
	fence := fenceFor(content, "```")
	m.block("%s\n%s\n%s", fence, strings.TrimSuffix(content, "\n"), fence)
}

func (t Table) markdown(m *markdown) {
	if len(t.Rows) == 0 {
		return
	}
	filled := t.filledColumns()
	line := func(cell func(column int) string) string {
		var cells []string
		for _, i := range filled {
			// A table is cut into cells before anything else is read, code spans included.
			cells = append(cells, strings.ReplaceAll(cell(i), "|", `\|`))
		}
		return "| " + strings.Join(cells, " | ") + " |"
	}
	fmt.Fprintln(m, line(func(i int) string { return inline(t.Columns[i].Over + " " + t.Columns[i].Title) }))
	fmt.Fprintln(m, line(func(i int) string {
		if t.Columns[i].Kind == Number {
			return "--:"
		}
		return "---"
	}))
	m.firstLines(len(t.Rows), t.Pinned, func(row int) string {
		return line(func(i int) string { return t.Rows[row][i].markdown() })
	})
}

func (c Cell) markdown() string {
	content := inline(c.Text)
	if c.Tone != "" {
		content = signs[c.Tone] + " " + content
	}
	if c.Note != "" {
		content += " (" + inline(c.Note) + ")"
	}
	return content
}

var (
	// A plainWord means nothing to Markdown wherever it stands: it has underscores and colons only where they are harmless.
	plainWord = regexp.MustCompile(`^(?:[(+-]?[\pL\pN]+(?:[_./=,'+-][\pL\pN]+|:[0-9]{2}:[0-9]{2})*[%']?\)?[.,:;]?|[≥≤×·|])$`)
	// Trackers make links of these, though Markdown does not.
	linkWord = regexp.MustCompile(`(?i)www\.|gh-[0-9]`)
	// A listMarker starts a list if it starts a line.
	listMarker = regexp.MustCompile(`^([0-9]+)([.)])( |$)`)
)

// inline puts text on one line, and all but its plain words in code spans. Backslashes
// would not do: trackers find mentions, links and emoji in the text that is left after them.
func inline(text string) string {
	const longest = 600
	text = words.Printable(strings.ReplaceAll(strings.TrimSpace(text), "\n", "; "))
	if utf8.RuneCountInString(text) > longest {
		text = string([]rune(text)[:longest]) + "…"
	}
	var parts, odd []string
	flush := func() {
		if content := strings.Join(odd, " "); content != "" {
			parts, odd = append(parts, codeSpan(content)), nil
		}
	}
	for word := range strings.FieldsSeq(text) {
		if plainWord.MatchString(word) && !linkWord.MatchString(word) {
			flush()
			parts = append(parts, word)
		} else {
			odd = append(odd, word)
		}
	}
	flush()
	return listMarker.ReplaceAllString(strings.Join(parts, " "), `$1\$2$3`)
}

// codeSpan leaves outside what most likely ends the sentence or clause.
func codeSpan(content string) string {
	after := ""
	if last := len(content) - 1; last > 0 && strings.ContainsAny(content[last:], ".,") {
		content, after = content[:last], content[last:]
	}
	fence := fenceFor(content, "`")
	if fence != "`" || strings.HasSuffix(content, " ") {
		content = " " + content + " "
	}
	return fence + content + fence + after
}

// fenceFor lengthens a run of backticks until the content has none like it.
func fenceFor(content, fence string) string {
	for strings.Contains(content, fence) {
		fence += "`"
	}
	return fence
}
