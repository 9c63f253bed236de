package record

import (
	"slices"
	"strings"

	"muster/runner/verdict"
	"muster/schemas"
)

// StageState is a stage with each unit's cases beside that unit, where run.json has them in one flat list.
type StageState struct {
	// Stage has no units, since those are in Units.
	Stage schemas.Stage
	Units []UnitState
}

// UnitState is a unit and its cases.
type UnitState struct {
	schemas.Unit
	Cases []schemas.Case
}

// UnitKey identifies a unit within its stage.
func UnitKey(nodes []string) string { return strings.Join(nodes, "\n") }

// StateOf sorts a recorded stage's cases by unit.
func StateOf(view schemas.StageView) StageState {
	state := StageState{Stage: view.Stage}
	state.Stage.Units = nil
	places := map[string]int{}
	for i, unit := range view.Units {
		places[UnitKey(unit.Nodes)] = i
		state.Units = append(state.Units, UnitState{Unit: unit})
	}
	for _, c := range view.Cases {
		// A case that names no nodes belongs to the stage's only unit.
		if place := places[UnitKey(c.Nodes)]; place < len(state.Units) {
			state.Units[place].Cases = append(state.Units[place].Cases, c)
		}
	}
	return state
}

// View is the inverse of [StateOf]. The view has no config.
func (s StageState) View() schemas.StageView {
	view := schemas.StageView{Stage: s.Stage}
	for _, unit := range s.Units {
		view.Units = append(view.Units, unit.Unit)
		view.Cases = append(view.Cases, unit.Cases...)
	}
	return view
}

// StatusOf judges a unit by its own results, whatever has become of the rest of its stage.
func (s StageState) StatusOf(unit UnitState) schemas.StageStatus {
	alone := StageState{Stage: s.Stage, Units: []UnitState{unit}}
	alone.Stage.Progress = schemas.ProgressComplete
	alone.Stage.Error = ""
	alone.Stage.Failure = nil
	// A node that fails the preflight has an error in its own unit.
	alone.Stage.Preflight = slices.DeleteFunc(slices.Clone(s.Stage.Preflight), func(c schemas.Check) bool { return c.Status == schemas.Failed })
	return verdict.UnitStatus(alone.View(), unit.Unit)
}
