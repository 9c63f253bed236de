package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// A Unit is the record of the nodes that a stage tests together, and of their cases.
type Unit struct {
	stage *Stage
	unit  schemas.Unit
	cases []schemas.Case

	// earlier is the time that the unit had run in earlier attempts, and began is when this attempt took it up.
	earlier time.Duration
	began   time.Time
}

func (u *Unit) state() UnitState { return UnitState{Unit: u.unit, Cases: slices.Clone(u.cases)} }

// State returns the unit as it is now. In a resumed run, some of its cases may be complete from the start.
func (u *Unit) State() UnitState {
	u.stage.recorder.mutex.Lock()
	defer u.stage.recorder.mutex.Unlock()
	return u.state()
}

// Stage returns the record of the unit's stage.
func (u *Unit) Stage() *Stage { return u.stage }

// Update changes the fields of the unit, such as its checks.
func (u *Unit) Update(edit func(*schemas.Unit)) { u.stage.recorder.change(func() { edit(&u.unit) }) }

// UpdateCase changes a case, gives it the status that follows, and returns it. The
// unit's time so far is saved with it, and is what a resumed run goes on from.
func (u *Unit) UpdateCase(index int, edit func(*schemas.Case)) (updated schemas.Case) {
	u.stage.recorder.change(func() {
		c := &u.cases[index]
		edit(c)
		c.Validation = verdict.Validation(c.Checks)
		c.Status = verdict.CaseStatus(*c)
		if c.Status == schemas.CasePassed {
			c.Error = ""
		}
		u.saveDuration()
		updated = *c
	})
	return updated
}

// AppendRaw adds to the file that has every rank's figures for a case.
func (u *Unit) AppendRaw(caseID string, rows []schemas.RankRow) error {
	if err := u.stage.recorder.store.AppendRaw(caseID, rows); err != nil {
		return fmt.Errorf("cannot export the raw figures: %w", err)
	}
	return nil
}

// AppendLog adds to a file under the run's logs.
func (u *Unit) AppendLog(name string, lines []string) error {
	return u.stage.recorder.store.AppendLog(name, lines)
}

// Begin marks the unit as running.
func (u *Unit) Begin() {
	u.stage.recorder.change(func() {
		u.began = time.Now()
		u.earlier = time.Duration(u.unit.Duration)
		if u.unit.Progress == schemas.ProgressPartial {
			u.unit.Pieces = max(u.unit.Pieces, 1) + 1
		} else {
			u.unit.StartedAt = u.began.UTC()
		}
		u.unit.Status = schemas.StageRunning
		u.unit.Progress = schemas.ProgressPartial
		u.unit.Attempt = u.stage.recorder.run.AttemptNumber()
	})
}

// Elapsed is the time that the unit has run, in this attempt and in those that it goes on from.
func (u *Unit) Elapsed() time.Duration { return u.earlier + time.Since(u.began) }

// Checkpoint changes the unit and saves its time so far with that. It is
// for a kind of stage without cases that can go on in a resumed run.
func (u *Unit) Checkpoint(edit func(*schemas.Unit)) {
	u.stage.recorder.change(func() {
		edit(&u.unit)
		u.saveDuration()
	})
}

func (u *Unit) saveDuration() {
	elapsed := u.Elapsed()
	// A time of 0 stands for work that has not run, so less than a millisecond is kept as it is.
	u.unit.Duration = schemas.Duration(cmp.Or(elapsed.Truncate(time.Millisecond), elapsed))
	// Units run side by side, so the stage has lasted as long as the longest.
	u.stage.stage.ActualDuration = max(u.stage.stage.ActualDuration, u.unit.Duration)
}

// End marks the unit's work as over, and gives it its status. err says why that work could not go on.
func (u *Unit) End(err error) (ended schemas.Unit) {
	u.stage.recorder.change(func() {
		if err != nil {
			u.unit.Error, u.unit.Failure = describe(err)
		}
		u.unit.Progress = schemas.ProgressComplete
		u.unit.FinishedAt = time.Now().UTC()
		u.saveDuration()
		u.unit.Status = StageState{Stage: u.stage.stage}.StatusOf(u.state())
		ended = u.unit
	})
	return ended
}

// A Fault is an error that has a place: a node, a rank and a phase.
type Fault struct {
	Message string
	Failure *schemas.Failure
}

func (f *Fault) Error() string { return f.Message }

func describe(err error) (string, *schemas.Failure) {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return err.Error(), fault.Failure
	}
	return err.Error(), nil
}
