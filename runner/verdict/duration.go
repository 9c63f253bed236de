package verdict

import (
	"fmt"

	"muster/schemas"
)

// missingTime finds a unit that has not run for as long as its stage requires.
func missingTime(view schemas.StageView) []Reason {
	for _, unit := range view.Units {
		if unit.Duration < view.RequiredDuration {
			reason := nothingShown(fmt.Sprintf("it ran for %v of the required %v", unit.Duration, view.RequiredDuration))
			reason.Nodes = unit.Nodes
			return []Reason{reason}
		}
	}
	return nil
}
