package document

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"muster/schemas/words"
)

var (
	//go:embed style.css
	style string
	// The script adds hover and search. All else works where a viewer forbids scripts.
	//go:embed script.js
	script string
)

// WriteHTML writes one file that needs no other.
func (d Document) WriteHTML(w io.Writer) error {
	sections := d.filledSections()
	title := d.Verdict.Word + " · " + d.Title + " · " + d.Subject
	style := style + "@page { @bottom-left { content: " + cssString(title) + " } }\n"
	// Should a text ever get through as markup, the browser will neither run nor fetch anything for it.
	policy := fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src '%s'; script-src '%s'",
		digest(style), digest(script))
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(policy)),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(text(title)),
			h.Link(h.Rel("icon"), h.Href("data:,")),
			h.StyleEl(g.Raw(style)),
		),
		h.Body(
			chartMarkers(),
			d.header(),
			h.Nav(h.A(h.Href("#top"), Cell{Text: d.Verdict.Word, Tone: d.Verdict.Tone}.html()), navigation(sections)),
			h.Main(g.Map(sections, func(s Section) g.Node { return h.Section(h.ID(s.ID), h.H2(text(s.Title)), blocks(s.Blocks)) })),
			h.Footer(text(d.Footer)),
			h.Script(g.Raw(script)),
		),
	)).Render(w)
}

func (d Document) header() g.Node {
	var signOff g.Node
	if d.SignOff != nil {
		signOff = d.SignOff.html()
	}
	return h.Header(h.ID("top"), class(d.coverClass()),
		h.Div(h.Class("masthead"), h.H1(text(d.Title)), h.P(text(d.Subject))),
		g.If(len(d.Parties) > 0, h.Div(h.Class("parties"), g.Map(d.Parties, figure))),
		d.Verdict.html(),
		g.Map(d.Notices, func(f Fact) g.Node { return h.P(h.Class("notice"), h.Strong(text(f.Label+".")), text(" "+f.Text)) }),
		g.If(len(d.Figures) > 0, h.Div(h.Class("figures"), g.Map(d.Figures, figure))),
		g.If(len(d.Cover) > 0, blocks(d.Cover)),
		d.Facts.html(),
		signOff,
	)
}

// coverClass has a first page with many rows printed smaller, so that the signatures stay on it.
func (d Document) coverClass() string {
	if len(d.Cover) == 0 {
		return ""
	}
	rows := len(d.Verdict.Reasons) + len(d.Notices)
	for _, block := range d.Cover {
		if table, ok := block.(Table); ok {
			rows += len(table.Rows)
		}
	}
	switch {
	case rows > 19:
		return "cover smallest"
	case rows > 14:
		return "cover smaller"
	default:
		return "cover"
	}
}

func (s SignOff) html() g.Node {
	blank := func(label, content string) g.Node { return h.Div(h.Class("blank"), h.B(text(content)), note(label)) }
	return h.Div(h.ID("sign-off"),
		h.Div(h.Class("record"), h.P(text(s.Statement)), h.Span(text(s.Record.Label)), h.Code(text(s.Record.Text)), note(s.Record.Note)),
		g.Map(s.Signers, func(signer Signer) g.Node {
			return h.Div(h.Class("signer"), h.Strong(text(signer.Role)), blank("Name", signer.Name), blank("Date and signature", ""))
		}),
	)
}

func navigation(sections []Section) (links g.Group) {
	for i, s := range sections {
		if s.Group == "" || i == 0 || sections[i-1].Group != s.Group {
			links = append(links, linked(s.ID, text(cmp.Or(s.Group, s.Title))))
		}
	}
	return links
}

// cssString escapes every character, so that none can end the string or the style sheet.
func cssString(s string) string {
	var escaped strings.Builder
	for _, r := range words.OneLine(s) {
		fmt.Fprintf(&escaped, `\%06x`, r)
	}
	return `"` + escaped.String() + `"`
}

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func text(s string) g.Node { return g.Text(words.Printable(s)) }

// listText lets a long list such as "gpu[0001-0006,0008,0011]" wrap after its commas, and not within a number or a range.
func listText(s string) g.Node {
	const minLength, maxPiece = 16, 24
	if len(s) < minLength || !strings.Contains(s, "[") || !strings.Contains(s, ",") {
		return text(s)
	}
	return g.Map(strings.SplitAfter(s, ","), func(piece string) g.Node {
		if len(piece) > maxPiece || strings.Contains(piece, " ") {
			return g.Group{text(piece), h.Wbr()}
		}
		return g.Group{h.Span(h.Class("whole"), text(piece)), h.Wbr()}
	})
}

func class[T ~string](name T) g.Node { return g.If(name != "", h.Class(string(name))) }

func note(s string) g.Node { return g.If(s != "", h.Small(listText(s))) }

func linked(id string, content g.Node) g.Node {
	if id == "" {
		return content
	}
	return h.A(h.Href("#"+id), content)
}

// blocks builds each block only as it is written, so that a large report is never in memory whole.
func blocks(list []Block) g.Node {
	return g.Map(list, func(b Block) g.Node {
		return g.NodeFunc(func(w io.Writer) error { return g.Group{b.html()}.Render(w) })
	})
}

func (v Verdict) html() g.Node {
	return h.Div(h.ID("verdict"), class(v.Tone),
		h.Div(h.Class("headline"), h.Strong(text(v.Word)), h.P(text(v.Summary))),
		g.If(len(v.Reasons) > 0, h.Ul(g.Map(v.Reasons, func(f Fact) g.Node {
			separator := ": "
			if strings.Contains(f.Text, "\n") {
				separator = ":\n"
			}
			return h.Li(class(f.Tone), g.If(f.Label != "", g.Group{h.B(linked(f.Link, text(f.Label))), text(separator)}), listText(f.Text))
		}))),
	)
}

func figure(f Fact) g.Node {
	return h.Div(class(f.Tone), h.Span(text(f.Label)), h.B(text(f.Text)), note(f.Note))
}

func (p Paragraph) html() g.Node { return g.If(p != "", h.P(text(string(p)))) }

func (a Aside) html() g.Node { return Paragraph(a).html() }

func (t Heading) html() g.Node { return h.H3(text(string(t))) }

func (l List) html() g.Node {
	return g.If(len(l) > 0, h.Ul(g.Map(l, func(item string) g.Node { return h.Li(text(item)) })))
}

func (f Facts) html() g.Node {
	const longText = 48
	return h.Dl(g.Map(f.Filled(), func(fact Fact) g.Node {
		wide := max(len(fact.Text), len(fact.Note)) > longText
		return h.Div(g.If(wide, h.Class("wide")), h.Dt(text(fact.Label)), h.Dd(text(fact.Text), note(fact.Note)))
	}))
}

func (c Code) html() g.Node {
	const longCode = 70
	classes := "code"
	if strings.Count(c.Text, "\n") > longCode {
		classes += " long"
	}
	return h.Figure(h.Class(classes), g.If(c.Caption != "", h.FigCaption(text(c.Caption))), h.Pre(h.Code(text(c.Text))))
}

func (f Fold) html() g.Node {
	return h.Details(g.If(f.ScreenOnly, h.Class("screen")), h.Summary(text(f.Title)), blocks(f.Blocks))
}

func (s Sheets) html() g.Node {
	tucked := 0
	sheets := g.Map(s, func(sheet Sheet) g.Node {
		if sheet.Tucked {
			tucked++
		}
		return h.Article(h.ID(sheet.ID), g.If(sheet.Tucked, h.Class("rest")),
			h.Div(h.Class("title"), h.H3(text(sheet.Title), note(sheet.Note)), sheet.Status.html()), blocks(sheet.Blocks))
	})
	return h.Div(h.Class("sheets"), showAll(len(s)-tucked, len(s), "in detail"), sheets)
}

// showAll is the switch for the elements of class "rest" after it. On paper it says what is missing.
func showAll(shown, all int, what string) g.Node {
	return g.If(shown < all, h.Label(h.Class("more"), h.Input(h.Type("checkbox")),
		h.Span(g.Textf("%d of %d shown %s.", shown, all, what)), h.B(g.Textf("Show all %d", all))))
}

// A table or heat map of up to wholeUpTo rows shows whole. A longer one shows its first 25 until the reader asks for more.
const wholeUpTo = 80

func rowsAtOnce(count int) int {
	if count <= wholeUpTo {
		return count
	}
	return 25
}

// longTable shows the first atOnce of count rows.
func longTable(kind string, head g.Node, count, atOnce int, cells func(row int) g.Node) g.Node {
	rows := make(g.Group, count)
	for i := range rows {
		rows[i] = h.Tr(g.If(i >= atOnce, h.Class("rest")), cells(i))
	}
	return h.Div(h.Class("table"),
		showAll(atOnce, count, "here"), h.Div(h.Class("scroll"), h.Table(class(kind), h.THead(head), h.TBody(rows))))
}

func (t Table) html() g.Node {
	if len(t.Rows) == 0 {
		return nil
	}
	filled := t.filledColumns()
	var over, titles g.Group
	for n, span := 0, 1; n < len(filled); n, span = n+1, span+1 {
		column := t.Columns[filled[n]]
		titles = append(titles, h.Th(class(column.Kind), text(column.Title)))
		if n+1 == len(filled) || t.Columns[filled[n+1]].Over != column.Over {
			over, span = append(over, h.Th(h.ColSpan(fmt.Sprint(span)), g.If(column.Over != "", h.Span(text(column.Over))))), 0
		}
	}
	grouped := slices.ContainsFunc(filled, func(i int) bool { return t.Columns[i].Over != "" })
	head := g.Group{g.If(grouped, h.Tr(h.Class("over"), over)), h.Tr(titles)}
	kind := ""
	if t.Grid {
		kind = "results"
	}
	return longTable(kind, head, len(t.Rows), max(rowsAtOnce(len(t.Rows)), t.Pinned), func(row int) g.Node {
		return g.Map(filled, func(i int) g.Node { return h.Td(class(t.Columns[i].Kind), t.Rows[row][i].html()) })
	})
}

func (c Cell) html() g.Node {
	content := linked(c.Link, listText(c.Text))
	if c.Tone != "" {
		content = h.Span(h.Class("status "+string(c.Tone)), content)
	}
	if c.Bar != nil {
		content = g.Group{content, bar(*c.Bar)}
	}
	return g.Group{content, note(c.Note)}
}

// bar reaches its full length at 25%, so that near misses can be told apart.
func bar(fraction float64) g.Node {
	const half, full = 28, 0.25
	length := half * max(-1, min(fraction/full, 1))
	return h.SVG(h.Class("bar"), g.Attr("viewBox", "-29 -6 58 12"), h.Aria("hidden", "true"),
		shape("path", "track", "d", "M-28 0H28M0-6V6"), shape("path", "fill", "d", "M0 0h"+pixels(length)))
}
