package runner

import (
	"fmt"
	"sync"
	"time"

	"muster/runner/internal/stage"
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
	// failed has the ids of the cases that have failed, and failedUnits counts those units that failed without one.
	failed      map[string]bool
	failedUnits int
}

func newProgress(options Options, steps []step, log func(string, []string)) *progress {
	return &progress{options: options, steps: steps, log: log, failed: map[string]bool{}}
}

func (p *progress) beginStage(index int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.current = index
}

func (p *progress) announce(activity string, done float64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.send(stage.Progress{Activity: activity, Done: done})
}

// send is called with the mutex held.
func (p *progress) send(now stage.Progress) {
	current := p.steps[p.current]
	left := time.Duration((1 - now.Done) * float64(current.duration))
	for _, later := range p.steps[p.current+1:] {
		if !later.Deselected {
			left += later.duration
		}
	}
	p.options.Observe(Event{
		Activity: now.Activity, Done: now.Done, BusBW: now.BusBW, Left: left, Failures: len(p.failed) + p.failedUnits,
		Stage: current.Entry.Name, StageNumber: p.current + 1, Stages: len(p.steps),
	})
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
	round      *round
	done       float64
	caseFailed bool
}

// observer returns an observer for one unit of a round. Without a round, it is for work before the units.
func (p *progress) observer(of *round) *unitObserver {
	if of == nil {
		of = &round{units: 1}
	}
	return &unitObserver{progress: p, round: of}
}

func (o *unitObserver) Progress(now stage.Progress) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.advance(now)
}

func (o *unitObserver) advance(now stage.Progress) {
	o.round.done += now.Done - o.done
	o.done = now.Done
	if o.round.units > 1 {
		now.Done = o.round.done / float64(o.round.units)
		now.Activity = fmt.Sprintf("%d of %d units done; %s", o.round.ended, o.round.units, now.Activity)
	}
	o.send(now)
}

func (o *unitObserver) CaseEnded(c schemas.Case) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if c.Status == schemas.CaseFailed {
		o.failed[c.CaseID] = true
		o.caseFailed = true
	}
	o.options.Observe(Event{Case: &c})
}

func (o *unitObserver) unitEnded(unit schemas.Unit) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.round.ended++
	if unit.Status == schemas.StageFailed && !o.caseFailed {
		o.failedUnits++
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
