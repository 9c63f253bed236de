package record

import (
	"slices"
	"time"

	"muster/runner/verdict"
	"muster/schemas"
)

// A Stage is the record of one stage.
type Stage struct {
	recorder *Recorder
	stage    schemas.Stage
	units    []*Unit
}

func (s *Stage) set(state StageState) {
	s.stage = state.Stage
	s.units = nil
	for _, unit := range state.Units {
		s.add(unit)
	}
}

func (s *Stage) add(state UnitState) *Unit {
	unit := &Unit{stage: s, unit: state.Unit, cases: slices.Clone(state.Cases)}
	s.units = append(s.units, unit)
	return unit
}

func (s *Stage) state() StageState {
	state := StageState{Stage: s.stage}
	for _, unit := range s.units {
		state.Units = append(state.Units, unit.state())
	}
	return state
}

// State returns the stage as it is now.
func (s *Stage) State() StageState {
	s.recorder.mutex.Lock()
	defer s.recorder.mutex.Unlock()
	return s.state()
}

// Replace changes the stage and all its units in one step, so that no save sees half of it.
func (s *Stage) Replace(state StageState) { s.recorder.change(func() { s.set(state) }) }

// Update changes the fields of the stage that belong to no unit.
func (s *Stage) Update(edit func(*schemas.Stage)) { s.recorder.change(func() { edit(&s.stage) }) }

// Units returns the records of the stage's units.
func (s *Stage) Units() []*Unit {
	s.recorder.mutex.Lock()
	defer s.recorder.mutex.Unlock()
	return slices.Clone(s.units)
}

// Add adds a unit that the results so far have called for.
func (s *Stage) Add(state UnitState) (unit *Unit) {
	s.recorder.change(func() { unit = s.add(state) })
	return unit
}

// RunID is the id of the stage's run.
func (s *Stage) RunID() string { return s.recorder.store.RunID() }

// Begin marks the stage as running.
func (s *Stage) Begin() {
	s.Update(func(stage *schemas.Stage) {
		stage.Status = schemas.StageRunning
		stage.Progress = schemas.ProgressPartial
		stage.StartedAt = time.Now().UTC()
	})
}

// Skip records why the stage is not run.
func (s *Stage) Skip(reason string) {
	s.Update(func(stage *schemas.Stage) { stage.SkipReason = reason })
}

// Stop records why the stage cannot start or go on. The first reason stays.
func (s *Stage) Stop(err error) {
	s.Update(func(stage *schemas.Stage) {
		if stage.Error == "" {
			stage.Error, stage.Failure = describe(err)
		}
	})
}

// End gives the stage and its units their statuses, and returns the result. complete says that no work is left.
func (s *Stage) End(complete bool) (view schemas.StageView) {
	s.recorder.change(func() {
		s.stage.FinishedAt = time.Now().UTC()
		if complete {
			s.stage.Progress = schemas.ProgressComplete
		}
		outcome := verdict.Stage(s.state().View())
		s.stage.Status = outcome.Status
		for i, unit := range s.units {
			unit.unit.Status = outcome.Units[i].Status
		}
		view = s.state().View()
	})
	return view
}
