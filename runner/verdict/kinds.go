package verdict

import (
	"slices"

	"muster/schemas"
)

// kindRules are what one kind of stage adds to the rules that hold for all stages.
type kindRules struct {
	// timesCollectives is true if the cases have rows that thresholds apply to.
	timesCollectives bool
	// maySkip, if set, tells the skipped cases that do not keep the stage from passing.
	maySkip func(schemas.Case) bool
	// missing lists what the stage must show for a pass, and has not. It is
	// also asked about each unit alone, with a view that has only that unit and its cases.
	missing func(schemas.StageView) []Reason
}

// kinds is the table of the kinds of stage that this release knows. Each adds its row from its own file.
var kinds = map[schemas.StageKind]kindRules{}

// TimesCollectives reports whether stages of this kind measure rows that thresholds apply to.
func TimesCollectives(kind schemas.StageKind) bool {
	return kinds[kind].timesCollectives
}

// PoolableStages lists the stages whose rows can be pooled with those of other runs, for
// limits or a comparison. A stage of `muster ab` is not among them, since it times two systems.
func PoolableStages(run *schemas.Run) []schemas.StageView {
	return slices.DeleteFunc(run.StageViews(), func(view schemas.StageView) bool {
		return !TimesCollectives(view.Kind) || view.Kind == schemas.KindAB
	})
}
