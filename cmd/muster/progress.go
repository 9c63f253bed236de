package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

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

// progress shows a run as it goes: a line for each case, and on a terminal a
// live bar below them. It prints from a goroutine of its own, so that a paused
// terminal or a full pipe cannot stall the run.
type progress struct {
	w      io.Writer
	mode   outputMode
	events chan runner.Event
	done   chan struct{}

	mutex  sync.Mutex
	closed bool

	columns int // 0 unless w is a terminal
	bar     *progressbar.ProgressBar
}

const barSteps = 1000

func newProgress(w io.Writer, mode outputMode) *progress {
	p := &progress{w: w, mode: mode, events: make(chan runner.Event, 4096), done: make(chan struct{})}
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.columns, _, _ = term.GetSize(int(file.Fd()))
	}
	go func() {
		defer close(p.done)
		for event := range p.events {
			p.show(event)
		}
		p.println()
	}()
	return p
}

// observe drops what cannot be shown in time; the summary and logs/ have it all.
func (p *progress) observe(event runner.Event) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed || p.mode == silent || event.Lines != nil && p.mode != verbose {
		return
	}
	select {
	case p.events <- event:
	default:
	}
}

func (p *progress) close() {
	p.mutex.Lock()
	p.closed = true
	close(p.events)
	p.mutex.Unlock()
	<-p.done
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
