package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"muster/cmd/muster/internal/spool"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

// outputMode is the value of --output.
type outputMode string

const (
	silent  outputMode = "silent"
	compact outputMode = "compact"
	verbose outputMode = "verbose"
)

func (m *outputMode) flag() choice[outputMode] {
	return choice[outputMode]{m, []string{string(silent), string(compact), string(verbose)}}
}

// maxUnreadProgress is how much progress is kept for a reader that has stopped.
// More is dropped, since the summary and logs/ have it all.
const maxUnreadProgress = 1 << 20

// progress shows a run as it goes: a line for each case, and on a terminal a live bar below them.
type progress struct {
	w       *spool.Writer
	mode    outputMode
	columns int // It is 0 unless the output is a terminal.

	mutex sync.Mutex
	bar   *progressbar.ProgressBar
}

const barSteps = 1000

func newProgress(w io.Writer, mode outputMode) *progress {
	p := &progress{w: spool.New(w, maxUnreadProgress), mode: mode}
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.columns, _, _ = term.GetSize(int(file.Fd()))
	}
	return p
}

// observe may be called from any goroutine, and never waits for the output.
func (p *progress) observe(event runner.Event) {
	if p.mode == silent || event.Lines != nil && p.mode != verbose {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.show(event)
}

// close clears the bar, and waits until the output has been read. It returns the number of bytes that were dropped.
func (p *progress) close() (dropped int) {
	p.mutex.Lock()
	p.println()
	p.mutex.Unlock()
	dropped, _ = p.w.Close() // There is nowhere to report that standard error cannot be written.
	return dropped
}

func (p *progress) show(event runner.Event) {
	switch {
	case event.Case != nil:
		// On a terminal the summary follows right below, so only bad news is worth a line.
		if p.columns == 0 || event.Case.Status != schemas.CasePassed {
			p.println(fmt.Sprintf("%s %s", event.Case.Status, event.Case.CaseID))
		}
		if event.Case.Error != "" {
			p.println("  " + words.FirstLine(event.Case.Error))
		}
	case event.Lines != nil:
		for _, line := range event.Lines {
			p.println(event.Node + ": " + line)
		}
	case p.columns > 0:
		p.draw(event)
	}
}

// println prints lines in place of the bar, which the next event draws again.
func (p *progress) println(lines ...string) {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	for _, line := range lines {
		fmt.Fprintln(p.w, words.OneLine(line))
	}
}

func (p *progress) draw(event runner.Event) {
	const barWidth, decorations = 20, 24
	if p.bar == nil {
		p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(p.w), progressbar.OptionSetWidth(barWidth),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(true), progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	p.bar.Describe(fmt.Sprintf("%.*s", max(0, p.columns-barWidth-decorations), words.OneLine(event.Activity)))
	_ = p.bar.Set(min(int(event.Done*barSteps), barSteps-1))
}
