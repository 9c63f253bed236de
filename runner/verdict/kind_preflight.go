package verdict

import "muster/schemas"

func init() {
	kinds[schemas.KindPreflight] = kindRules{maySkip: preflightMaySkip, missing: missingPreflight}
}

// preflightMaySkip excuses every case: the stage lists the cases that it checks the nodes for, and runs none.
func preflightMaySkip(schemas.Case) bool { return true }

func missingPreflight(view schemas.StageView) []Reason {
	if !hasCheck(view.Preflight, schemas.Passed) {
		return []Reason{nothingShown("no check of the preflight has passed")}
	}
	return nil
}
