package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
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
	// jsonOutput is compact, with a [schemas.RunSummary] in place of the summary.
	jsonOutput outputMode = "json"
	// warningsOnly is for a command that shows the progress in its own way. No flag chooses it.
	warningsOnly outputMode = "warnings"
)

func (m *outputMode) flag() choice[outputMode] {
	return choice[outputMode]{m, []string{string(silent), string(compact), string(verbose), string(jsonOutput)}}
}

// printsText reports whether standard output gets text for people.
func (m outputMode) printsText() bool { return m != silent && m != jsonOutput }

const (
	// maxUnreadProgress is how much progress is kept for a reader that has stopped.
	// More is dropped, since the summary and logs/ have it all.
	maxUnreadProgress = 1 << 20
	// lineInterval is the time between two lines that say where the run stands, if the output is no terminal.
	lineInterval = 30 * time.Second
	// maxBadNews is how many failed or skipped results of one stage get a line.
	maxBadNews = 20
	barSteps   = 1000
)

// progress shows a run as it goes: a line for each result, and where the run stands.
// On a terminal that is a live bar, and elsewhere a line at intervals.
type progress struct {
	w          *spool.Writer
	mode       outputMode
	columns    int // It is 0 unless the output is a terminal.
	quit, done chan struct{}

	mutex sync.Mutex
	bar   *progressbar.ProgressBar
	// paused keeps the bar off a prompt.
	paused bool
	// latest is the last event about the run's activity, which came at heard.
	latest runner.Event
	heard  time.Time
	// badNews counts the current stage's results that have not passed.
	badNews int
}

func newProgress(w io.Writer, mode outputMode) *progress {
	p := &progress{w: spool.New(w, maxUnreadProgress), mode: mode, quit: make(chan struct{}), done: make(chan struct{})}
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		p.columns, _, _ = term.GetSize(int(file.Fd()))
	}
	p.latest.Activity = "starting"
	go p.keepShowing()
	return p
}

func (p *progress) showsProgress() bool { return p.mode != silent && p.mode != warningsOnly }

// keepShowing says where the run stands even while no event comes.
func (p *progress) keepShowing() {
	defer close(p.done)
	interval := lineInterval
	if p.columns > 0 {
		interval = time.Second
	}
	for p.showsProgress() {
		select {
		case <-p.quit:
			return
		case <-time.After(interval):
		}
		p.mutex.Lock()
		if p.columns > 0 {
			p.draw()
		} else if !p.paused {
			now := p.standing()
			p.println(fmt.Sprintf("%s %.0f%% of %s", now.At.Format(time.RFC3339), 100*now.Done, describeProgress(now)))
		}
		p.mutex.Unlock()
	}
}

// observe may be called from any goroutine, and never waits for the output.
func (p *progress) observe(event runner.Event) {
	if event.Lines != nil && p.mode != verbose {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if event.Activity != "" {
		p.latest = event
		p.heard = time.Now()
	}
	switch {
	case event.Warning != "" && p.mode != silent:
		p.println("warning: " + event.Warning)
	case p.showsProgress():
		p.show(event)
	}
}

// current returns where the run stands.
func (p *progress) current() schemas.LiveProgress {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.standing()
}

func (p *progress) standing() schemas.LiveProgress {
	e := p.latest
	left := e.Left
	// The time left goes down between events only while a stage's duration is running.
	if e.Timed {
		left = max(0, left-time.Since(p.heard))
	}
	return schemas.LiveProgress{
		At: time.Now().UTC(), Stage: e.Stage, StageNumber: e.StageNumber, Stages: e.Stages, Activity: e.Activity,
		Done: e.Done, SecondsLeft: left.Round(time.Second).Seconds(), BusBW: e.BusBW, Failures: e.Failures,
	}
}

// pause takes the bar away until resume is called.
func (p *progress) pause() (resume func()) {
	set := func(paused bool) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.println()
		p.paused = paused
	}
	set(true)
	return func() { set(false) }
}

// close clears the bar, and waits until the output has been read. It returns the number of bytes that were dropped.
func (p *progress) close() (dropped int) {
	close(p.quit)
	<-p.done
	p.pause()
	dropped, _ = p.w.Close() // There is nowhere to report that standard error cannot be written.
	return dropped
}

func (p *progress) show(event runner.Event) {
	switch {
	case event.RunFile != "":
		if p.columns == 0 {
			p.println("Run directory: " + filepath.Dir(event.RunFile))
		}
	case event.Case != nil:
		c := event.Case
		// On a terminal the summary follows right below. Where there are many units, the stage's line sums them up.
		if c.Status != schemas.CasePassed {
			p.showBadNews(fmt.Sprintf("%s %s", c.Status, c.CaseID))
		} else if p.columns == 0 && !event.OneOfMany {
			p.println(fmt.Sprintf("%s %s", c.Status, c.CaseID))
		}
	case event.Unit != nil:
		nodes := words.Nodes(event.Unit.Nodes)
		p.showBadNews(fmt.Sprintf("%s %s/%s", event.Unit.Status, event.Stage, nodes))
	case event.Ended != nil:
		p.showStageEnd(event)
	case event.Lines != nil:
		for _, line := range event.Lines {
			p.println(event.Node + ": " + line)
		}
	case p.columns > 0:
		p.draw()
	}
}

// showBadNews names what has failed. The reason is left to the summary and to `muster status`.
func (p *progress) showBadNews(title string) {
	p.badNews++
	switch {
	case p.badNews <= maxBadNews || p.mode == verbose:
		p.println(title)
	case p.badNews == maxBadNews+1:
		p.println("Further failures of this stage are only counted here; run.json has them all.")
	}
}

func (p *progress) showStageEnd(event runner.Event) {
	p.badNews = 0
	if event.Stages == 1 {
		return // The summary follows.
	}
	stage := event.Ended
	line := fmt.Sprintf("stage %s (%d of %d): %s", stage.Name, event.StageNumber, event.Stages, stage.Status)
	if len(stage.Units) > 1 {
		passed := 0
		for _, unit := range stage.Units {
			if unit.Status == schemas.StagePassed {
				passed++
			}
		}
		line += fmt.Sprintf(", %d of %d units passed", passed, len(stage.Units))
	}
	p.println(line)
}

// println prints lines in place of the bar, which is soon drawn again.
func (p *progress) println(lines ...string) {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	for _, line := range lines {
		fmt.Fprintln(p.w, words.OneLine(line))
	}
}

func (p *progress) draw() {
	const barWidth, decorations = 10, 12
	if p.paused {
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions(barSteps, progressbar.OptionSetWriter(p.w), progressbar.OptionSetWidth(barWidth),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionThrottle(50*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	now := p.standing()
	p.bar.Describe(fmt.Sprintf("%.*s", max(0, p.columns-barWidth-decorations), words.OneLine(describeProgress(now))))
	_ = p.bar.Set(min(int(now.Done*barSteps), barSteps-1))
}

// describeProgress puts what matters most first, since a narrow terminal cuts the rest off.
func describeProgress(now schemas.LiveProgress) string {
	parts := []string{"the run"}
	if now.Stage != "" {
		parts[0] = now.Stage
	}
	if now.Stages > 1 {
		parts[0] += fmt.Sprintf(" %d/%d", now.StageNumber, now.Stages)
	}
	if now.SecondsLeft > 0 {
		parts = append(parts, words.Seconds(now.SecondsLeft)+" left")
	}
	if now.BusBW > 0 {
		parts = append(parts, words.Figure(now.BusBW)+" GB/s")
	}
	parts = append(parts, fmt.Sprint(now.Failures, " failed"))
	return strings.Join(parts, ", ") + ": " + now.Activity
}
