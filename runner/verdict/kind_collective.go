package verdict

import "muster/schemas"

func init() { kinds[schemas.KindCollective] = kindRules{timesCollectives: true, missing: missingCases} }

func missingCases(view schemas.StageView) []Reason {
	if len(view.Cases) == 0 {
		return []Reason{nothingShown("there are no cases")}
	}
	return missingTime(view)
}
