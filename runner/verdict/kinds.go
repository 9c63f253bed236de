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

// rulesOf is the table of kinds. It reports false for a kind that this release does not know.
func rulesOf(kind schemas.StageKind) (kindRules, bool) {
	rules, known := map[schemas.StageKind]kindRules{
		schemas.KindCollective: {timesCollectives: true, missing: missingCases},
		schemas.KindPreflight:  {maySkip: preflightMaySkip, missing: missingPreflight},
		schemas.KindAB:         {timesCollectives: true, missing: missingComparison},
		schemas.KindCommand:    {missing: missingCommand},
		schemas.KindDiagnose:   {missing: missingDiagnosis},
		schemas.KindTransport:  {maySkip: transportMaySkip, missing: missingTransfers},
	}[kind]
	return rules, known
}

// TimesCollectives reports whether stages of this kind measure rows that thresholds apply to.
func TimesCollectives(kind schemas.StageKind) bool {
	rules, _ := rulesOf(kind)
	return rules.timesCollectives
}

// PoolableStages lists the stages whose rows can be pooled with those of other runs, for
// limits or a comparison. A stage of `muster ab` is not among them, since it times two systems.
func PoolableStages(run *schemas.Run) []schemas.StageView {
	return slices.DeleteFunc(run.StageViews(), func(view schemas.StageView) bool {
		return !TimesCollectives(view.Kind) || view.Kind == schemas.KindAB
	})
}
