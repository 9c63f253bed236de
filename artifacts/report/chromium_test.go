package report

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"muster/schemas"
)

func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("MUSTER_TEST_NO_SKIP") == "" {
		t.Skip("needs ", name)
	}
	must(t, err)
	return path
}

// A tab is a page of headless Chromium. Any request but for the report, and any word on the console, fails the test.
type tab struct {
	*testing.T
	ctx context.Context
	dir string
}

// stopBrowser is set once a test has started the browser.
var stopBrowser = func() {}

func TestMain(m *testing.M) {
	code := m.Run()
	stopBrowser()
	os.Exit(code)
}

// browser starts the one Chromium that all tests share, since starting it costs more than most of them.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.WindowSize(1280, 900),
		// No name resolves, so that the browser's own services reach nothing either.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		// An emulated GPU, spare processes and the pages of the browser's own toolbar only cost time.
		chromedp.DisableGPU, chromedp.Flag("disable-software-rasterizer", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-features", "Translate,SpareRendererForSitePerProcess,RenderDocument,BackForwardCache,"+
			"WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	stopBrowser = stop
	ctx, _ := chromedp.NewContext(allocator) // It ends with the allocator.
	return ctx, chromedp.Do(ctx)
})

func newTab(t *testing.T) *tab {
	program(t, "chromium")
	b := &tab{T: t, dir: t.TempDir()}
	ctx, err := browser()
	must(t, err)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(cancel)
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	var mutex sync.Mutex
	var complaints []string
	must(t, chromedp.Listen(b.ctx, func(event any) {
		mutex.Lock()
		defer mutex.Unlock()
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			if url := event.Request.URL; url != b.url() && url != "data:," {
				complaints = append(complaints, "a request for "+url)
			}
		case *log.EventEntryAdded:
			complaints = append(complaints, event.Entry.Text)
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, event.ExceptionDetails.Exception.Description)
		case *runtime.EventConsoleAPICalled:
			complaints = append(complaints, fmt.Sprint("console.", event.Type))
		}
	}))
	t.Cleanup(func() {
		mutex.Lock()
		defer mutex.Unlock()
		if len(complaints) > 0 {
			t.Errorf("the browser reports:\n%s", strings.Join(complaints, "\n"))
		}
	})
	return b
}

func (b *tab) url() string { return "file://" + filepath.Join(b.dir, "report.html") }

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	must(b, chromedp.Do(b.ctx, steps...))
}

func (b *tab) open(run *schemas.Run) {
	b.Helper()
	text := render(b, run, schemas.HTML)
	b.Logf("the report has %.2f MB", float64(len(text))/1e6)
	must(b, os.WriteFile(strings.TrimPrefix(b.url(), "file://"), []byte(text), 0o666))
	b.do(chromedp.Navigate(b.url()))
}

func evaluate[T any](b *tab, format string, args ...any) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	must(b, err)
	return value
}

// want wants a JavaScript expression to be true.
func (b *tab) want(expression string) {
	b.Helper()
	if !evaluate[bool](b, "%s", expression) {
		b.Error("want", expression)
	}
}

// shown gives the texts of the elements that a reader can see.
func (b *tab) shown(selector string) []string {
	b.Helper()
	const script = "[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.textContent)"
	return evaluate[[]string](b, script, selector)
}

// place brings an element into view, and gives the point at a fraction of its width.
func (b *tab) place(selector string, fraction float64) (x, y float64) {
	b.Helper()
	evaluate[bool](b, "document.querySelector(%q).scrollIntoView({block: 'center'}), true", selector)
	const script = "(box => [box.left + %g * box.width, box.top + box.height / 2])(document.querySelector(%q).getClientRects()[0])"
	at := evaluate[[2]float64](b, script, fraction, selector)
	return at[0], at[1]
}

// hover gives what appears under the mouse.
func (b *tab) hover(selector string, fraction float64) string {
	b.Helper()
	x, y := b.place(selector, fraction)
	// Scrolling hides the tip, and is heard of only with the next frame.
	evaluate[bool](b, "new Promise(done => requestAnimationFrame(() => done(true)))")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	return strings.Join(b.shown("#tip"), "")
}

func (b *tab) click(selector string) {
	b.Helper()
	b.do(chromedp.MouseClickXY(b.place(selector, 0.5)))
}

// print gives the text of each page of the PDF.
func (b *tab) print() []string {
	b.Helper()
	// For tags, the browser would build the accessibility tree of the whole page.
	untagged := func(params *page.PrintToPDFParams) { params.GenerateTaggedPDF = new(false) }
	pdf, err := chromedp.Run(b.ctx, chromedp.PrintToPDF(chromedp.PDFPreferCSSPageSize(), untagged))
	must(b, err)
	reader := exec.Command(program(b.T, "pdftotext"), "-layout", "-", "-")
	reader.Stdin = strings.NewReader(string(pdf))
	text, err := reader.Output()
	must(b, err)
	pages := strings.Split(strings.TrimSuffix(string(text), "\f"), "\f")
	b.Logf("it prints on %d pages", len(pages))
	return each(pages, func(page string) string { return strings.Join(strings.Fields(page), " ") })
}
