package runner

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"muster/runner/internal/stage"
	"muster/runner/verdict"
	"muster/schemas"
)

// progress turns what the units of a stage report into events about the whole run.
type progress struct {
	options Options
	steps   []step
	log     func(source string, lines []string)

	mutex sync.Mutex
	// current is the index of the stage that is running.
	current int
	// latest is the last event about the run's activity.
	latest Event
	// failed has the ids of the cases that have failed, and otherFailures counts the units and stages that failed without one.
	failed        map[string]bool
	otherFailures int
	// failuresBefore is the count with which the current stage began.
	failuresBefore int
	warnings       int
}

func newProgress(options Options, steps []step, log func(string, []string)) *progress {
	return &progress{options: options, steps: steps, log: log, failed: map[string]bool{}}
}

func (p *progress) failures() int { return len(p.failed) + p.otherFailures }

func (p *progress) beginStage(index int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.current = index
	p.failuresBefore = p.failures()
	p.latest.BusBW = 0
	p.warnings = 0
}

func (p *progress) endStage(view schemas.StageView) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if view.Status != schemas.StagePassed && p.failures() == p.failuresBefore {
		p.otherFailures++
	}
	event := p.ofStage()
	event.Ended = &view.Stage
	p.options.Observe(event)
}

// announce tells of what comes before the work of a stage's units.
func (p *progress) announce(activity string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.send(p.eventOf(stage.Progress{Activity: activity}))
}

func (p *progress) cleanUp() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	event := p.eventOf(stage.Progress{Activity: "cleaning up", Done: 1})
	event.Left = 0
	p.send(event)
}

// maxWarnings keeps a fault that all of a thousand nodes have from filling the terminal.
const maxWarnings = 20

// Warn implements a part of [stage.Observer].
func (p *progress) Warn(text string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.warnings++
	if p.warnings <= maxWarnings {
		p.options.Observe(Event{Warning: text})
	} else if p.warnings == maxWarnings+1 {
		p.options.Observe(Event{Warning: "there are further warnings, which run.json has as notes"})
	}
}

// The next three are called with the mutex held.

func (p *progress) ofStage() Event {
	return Event{Stage: p.steps[p.current].Entry.Name, StageNumber: p.current + 1, Stages: len(p.steps)}
}

func (p *progress) eventOf(now stage.Progress) Event {
	event := p.ofStage()
	event.Activity = cmp.Or(now.Activity, "working")
	event.Done = min(max(now.Done, 0), 1)
	// A unit that has measured nothing yet must not blank the figure of the others.
	event.BusBW = cmp.Or(now.BusBW, p.latest.BusBW)
	if current := p.steps[p.current]; !current.Deselected {
		event.Left = time.Duration((1 - event.Done) * float64(current.duration))
	}
	for _, later := range p.steps[p.current+1:] {
		if !later.Deselected {
			event.Left += later.duration
		}
	}
	return event
}

func (p *progress) send(event Event) {
	event.Failures = p.failures()
	p.latest = event
	p.options.Observe(event)
}

// A round is the progress of units that run side by side.
type round struct {
	units, ended int
	// done is the sum of the units' fractions.
	done float64
}

func (*progress) beginRound(units int) *round { return &round{units: units} }

// A unitObserver is the [stage.Observer] of one unit.
type unitObserver struct {
	*progress
	// round is nil for work before the units.
	round      *round
	done       float64
	caseFailed bool
}

// observer returns an observer for one unit of a round. Without a round, it is for work before the units.
func (p *progress) observer(of *round) *unitObserver {
	return &unitObserver{progress: p, round: of}
}

func (o *unitObserver) Progress(now stage.Progress) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.advance(now)
}

func (o *unitObserver) advance(now stage.Progress) {
	if o.round == nil {
		o.send(o.eventOf(now))
		return
	}
	o.round.done += now.Done - o.done
	o.done = now.Done
	if o.round.units > 1 {
		now.Done = o.round.done / float64(o.round.units)
		now.Activity = fmt.Sprintf("%d of %d units done; %s", o.round.ended, o.round.units, now.Activity)
	}
	event := o.eventOf(now)
	event.Timed = o.steps[o.current].duration > 0 && event.Done < 1
	o.send(event)
}

// oneOfMany goes by the scope, since a stage's last round may have only one unit.
func (o *unitObserver) oneOfMany() bool {
	return o.steps[o.current].Entry.Scope != schemas.ScopeCluster
}

func (o *unitObserver) CaseEnded(c schemas.Case) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.options.Observe(Event{Case: &c, OneOfMany: o.oneOfMany()})
	if c.Status == schemas.CaseFailed {
		o.failed[c.CaseID] = true
		o.caseFailed = true
		o.send(o.latest)
	}
}

func (o *unitObserver) unitEnded(unit schemas.Unit) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.round.ended++
	problem := cmp.Or(unit.Error, verdict.Problems(unit.Checks))
	if unit.Status != schemas.StagePassed && problem != "" && !o.caseFailed {
		o.otherFailures++
		event := o.ofStage()
		event.Unit = &unit
		o.options.Observe(event)
	}
	if o.round.units > 1 {
		o.advance(stage.Progress{Activity: "waiting for the others", Done: 1})
	}
}

func (o *unitObserver) Measured(index int, rows []schemas.Row) {
	if o.options.Measured != nil {
		o.options.Measured(index, rows)
	}
}

func (o *unitObserver) Log(source string, lines []string) { o.log(source, lines) }
