package report

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"muster/schemas"
)

func TestHTMLShowsValuesOnHover(t *testing.T) {
	b := newTab(t)
	b.open(failedRun())
	wantTexts(t, b.hover("#case-1 .chart", 0.99), "16 GiB", "290.22 (290.22 to 366.00) GB/s", "288.50 GB/s", "≥ 350 GB/s")
	wantTexts(t, b.hover("#case-1 figure:nth-child(2) .chart", 0.01), "1 KiB", "51.98 µs", "≤ 60 µs")
	wantTexts(t, b.hover("#soak .alarm", 0.5), "cycle 1500, after 6h15m", "280.00 GB/s")
	wantTexts(t, b.hover("#matrix td.failed:last-child", 0.5), "16 GiB", "288.50 GB/s, 78% of the best")
	if tip := b.hover("h1", 0.5); tip != "" {
		t.Errorf("%q stays when the mouse has left", tip)
	}
	b.place("#case-3 .chart", 0)
	b.hover("#case-3 h3", 0.5)
	b.do(chromedp.Focus("#case-3 .chart"), chromedp.KeyEvent(kb.ArrowRight+kb.ArrowRight))
	wantTexts(t, strings.Join(b.shown("#tip"), ""), "2 KiB")

	b.open(diagnosedRun())
	wantTexts(t, b.hover(".square .h5", 0.5), "gpu0003 and gpu0008", "91.00 GB/s, 25% of the fleet's")
}

func TestHTMLDrawsLimitsWhereTheyBelong(t *testing.T) {
	b := newTab(t)
	b.open(failedRun())
	// The last limit's bar against the curve's end: the same size, and higher only where it was missed.
	const offset = `(chart => {
		const line = chart.querySelector(".line.s1"), end = line.getPointAtLength(line.getTotalLength());
		const bar = [...chart.querySelectorAll(".limit")].pop().getBBox();
		return [bar.x + bar.width / 2 - end.x, end.y - bar.y];
	})(document.querySelector(%q))`
	missed, met := evaluate[[2]float64](b, offset, "#case-1 .chart"), evaluate[[2]float64](b, offset, "#case-3 .chart")
	if max(missed[0], -missed[0], met[0], -met[0]) > 0.5 || missed[1] <= 0 || met[1] >= 0 {
		t.Errorf("from the curve's end, the missed limit is at %v and the met one at %v", missed, met)
	}
	if got := b.shown("#case-1 figure:first-child .figure"); !slices.Equal(got, []string{"≥ 300", "✕ ≥ 330", "✕ ≥ 350"}) {
		t.Errorf("the limits read %q", got)
	}
}

func TestHTMLReadsWithoutColour(t *testing.T) {
	b := newTab(t)
	b.open(everythingRun())
	b.want(`new Set(["good", "bad", "open"].map(tone => getComputedStyle(document.querySelector(".status." + tone), "::before").content)).size == 3`)
	b.want(`["stroke-dasharray", "marker-mid"].every(property => new Set([".s0", ".s1"].map(series =>
		getComputedStyle(document.querySelector("#case-1 .line" + series))[property])).size == 2)`)
	b.want(`[0, 1, 2, 3, 4, 5].map(shade => getComputedStyle(document.querySelector(".legend .h" + shade)).backgroundColor.match(/\d+/g))
		.map(([r, g, b]) => 0.3*r + 0.59*g + 0.11*b).every((grey, i, all) => i == 0 || grey < all[i-1] - 20)`)
}

func TestHTMLKeepsHostileTextAsText(t *testing.T) {
	b := newTab(t)
	for _, run := range hostileRuns() {
		b.open(run)
		b.want(`window.hit === undefined && document.scripts.length == 1 && document.images.length == 0 && document.styleSheets.length == 1`)
		b.want(`[...document.querySelectorAll("*")].every(e => e.getAttributeNames().every(name => !/^(on|src)/.test(name)))`)
		b.want(`[...document.links].every(a => document.querySelector(a.getAttribute("href")))`)
		b.want(`document.documentElement.scrollWidth <= innerWidth`)
		wantTexts(t, b.shown("#inventory")[0],
			`</script><img src=leak.png onerror=window.hit=1><script>window.hit=1</script>]]>&amp;\x00\x1b[2J\u202e`)
		if run.Diagnosis != nil {
			wantTexts(t, b.hover(".square td[data-tip]", 0.5), "<img src=leak.png")
			b.want(`window.hit === undefined && document.images.length == 0`)
		}
	}
}

func TestHTMLPrints(t *testing.T) {
	b := newTab(t)
	b.open(failedRun())
	pages := b.print()
	wantTexts(t, pages[0], "Failed", "2 of 3 cases failed", "≥ 350.00 GB/s 288.50 GB/s -17.6%")
	for i, page := range pages {
		wantTexts(t, page, "Failed · Cluster acceptance report · Run 2026-04-03T10-15-00Z", fmt.Sprintf("Page %d of %d", i+1, len(pages)))
	}
	// On the screen these figures are folded away. They share a page with their case's name, and reach to the last column.
	row := failedRun().Cases[1].Metrics.Rows[49]
	figures := fmt.Sprintf("%.0f %.2f %.2f 0 ", row.Time, row.AlgBW, row.BusBW)
	if !slices.ContainsFunc(pages, func(page string) bool {
		return strings.Contains(page, "c1_all_reduce") && strings.Contains(page, figures)
	}) {
		t.Errorf("no page has the case with %q:\n%s", figures, strings.Join(pages, "\n"))
	}

	// No table is wider than a sheet of A4.
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: "print"})
	must(t, err)
	b.do(chromedp.EmulateViewport(688, 1000))
	for _, run := range []*schemas.Run{everythingRun(), transportRun(), checkedRun(16)} {
		b.open(run)
		b.want(`[...document.querySelectorAll("table")].every(table => table.getBoundingClientRect().right <= innerWidth + 1)`)
	}
}

var slow = flag.Bool("slow", false, "also run the tests whose names start with TestSlow")

func TestSlowHTMLStaysUsableWhenLarge(t *testing.T) {
	if !*slow {
		t.Skip("needs -slow")
	}
	b := newTab(t)
	b.open(largeRun())
	b.want(`document.documentElement.scrollHeight < 30 * innerHeight && document.documentElement.scrollWidth <= innerWidth`)
	for selector, want := range map[string]string{
		"#verdict li": "NCHANNELS=1000", "#gates tbody tr": "NCHANNELS=1000", "#cases tbody tr": "NCHANNELS=1000",
		"#matrix tbody tr": "NCHANNELS=1000",
		"article":          "NCHANNELS=1000", "#inventory tbody tr": "gpu1001",
	} {
		wantTexts(t, b.shown(selector)[0], want)
	}
	wantTexts(t, b.hover(".square .h5", 0.5), "gpu0003 and gpu1024", "91.00 GB/s")

	evaluate[bool](b, `document.querySelector("#cases input[type=search]").focus(), true`)
	// The text is pasted, since each key would have the whole page laid out again.
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: "=777"})
	must(t, err)
	if found := b.shown("#cases tbody tr"); len(found) != 1 || !strings.Contains(found[0], "NCHANNELS=777") {
		t.Fatalf("the search finds %q", found)
	}
	b.click("#cases tr.found a")
	wantTexts(t, strings.Join(b.shown("article:target h3"), ""), "NCHANNELS=777")
	wantTexts(t, b.hover("article:target .chart", 0.99), "16 GiB", "≥ 350")

	pages := b.print()
	if wantTexts(t, strings.Join(pages, " "), "25 of 4000 shown", "20 of 1000 shown", "1 of 1000 rows match"); len(pages) > 40 {
		t.Errorf("it prints %d pages", len(pages))
	}
	b.click("#inventory .more b")
	if rows := len(b.shown("#inventory .table:last-child tbody tr")); rows != 1024 {
		t.Errorf("%d nodes show when all are asked for", rows)
	}
}

// Mail programs and CI servers often forbid scripts.
func TestHTMLNeedsNoScript(t *testing.T) {
	b := newTab(t)
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	must(t, err)
	run := sampleRun(2)
	for range 90 {
		c := addCase(run, schemas.AllReduce, 370, nil)
		c.Metrics.Rows = last(c.Metrics.Rows, 4)
	}
	b.open(run)
	b.want(`document.getElementById("tip") == null`)
	if len(b.shown("#case-90 .chart")) != 0 {
		t.Error("the last case shows unasked")
	}
	b.click("#cases .more b")
	b.click("#cases tr:last-child a")
	if len(b.shown("#case-90 .chart")) != 2 {
		t.Error("the last case's curves cannot be reached")
	}
}
