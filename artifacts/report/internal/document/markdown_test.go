package document

import (
	"bytes"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"muster/schemas/words"
)

// A real Markdown reader must give back the text, wherever it stands, with nothing made of it but code.
func TestMarkdownKeepsText(t *testing.T) {
	pieces := strings.Fields("a 1 . , ) ( _ * ` ``` | \\ # - + > < & ; : [ ] ! ~ $ = ' / @ é &amp; <b> www. a.org http:// :smile: --- 1.")
	reader := goldmark.New(goldmark.WithExtensions(extension.GFM))
	code := regexp.MustCompile(`<code>.*?</code>`)
	trackers := regexp.MustCompile(`[@#$<]|:[a-z]+:|://|www\.`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(pieces, " ", " ", "\t", "\x1b")), 1, 8).Draw(t, "pieces"), "")
		want := strings.Join(strings.Fields(words.Printable(text)), " ")
		if want == "" {
			t.Skip()
		}
		for element, block := range map[string]Block{
			"p": Paragraph(text), "h3": Heading(text), "li": List{text}, "td": Table{Columns: []Column{{Title: "a"}}, Rows: [][]Cell{Cells(text)}},
		} {
			source := &markdown{maxRows: 1}
			block.markdown(source)
			var out bytes.Buffer
			if err := reader.Convert([]byte(source.String()), &out); err != nil {
				t.Fatal(err)
			}
			_, inside, _ := strings.Cut(out.String(), "<"+element+">")
			inside, _, _ = strings.Cut(inside, "</"+element+">")
			got := html.UnescapeString(strings.NewReplacer("<code>", "", "</code>", "").Replace(inside))
			if got != want || trackers.MatchString(code.ReplaceAllString(inside, " ")) {
				t.Fatalf("%q is written as %q, and read as %q", text, source.String(), out.String())
			}
		}
	})
}
