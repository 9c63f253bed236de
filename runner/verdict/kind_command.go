package verdict

import (
	"slices"

	"muster/schemas"
)

func init() { kinds[schemas.KindCommand] = kindRules{missing: missingCommand} }

func missingCommand(view schemas.StageView) []Reason {
	succeeded := func(unit schemas.Unit) bool {
		result := unit.Command
		return result != nil && result.ExitCode != nil && *result.ExitCode == 0 && !result.TimedOut
	}
	if len(view.Units) == 0 || slices.ContainsFunc(view.Units, func(unit schemas.Unit) bool { return !succeeded(unit) }) {
		return []Reason{nothingShown("run.json does not show that the command succeeded on every node")}
	}
	return nil
}
