package verdict

import "muster/schemas"

func missingCases(view schemas.StageView) []Reason {
	if len(view.Cases) == 0 {
		return []Reason{nothingShown("there are no cases")}
	}
	return nil
}
