package verdict

import (
	"fmt"
	"slices"

	"muster/schemas"
)

func init() { kinds[schemas.KindBurn] = kindRules{missing: missingBurn} }

// missingBurn asks of each node for every test, every GPU, every limit and the whole duration.
func missingBurn(view schemas.StageView) (reasons []Reason) {
	if len(view.Units) == 0 {
		return []Reason{nothingShown("no node was tested")}
	}
	entry, _ := view.Config.StageNamed(view.Name)
	// Nodes that lack the same thing share a reason, since a whole fleet may lack its BLAS library.
	places := map[string]int{}
	for _, unit := range view.Units {
		text := burnGap(unit, entry.Burn.Tests, view.RequiredDuration)
		if text == "" {
			continue
		}
		if _, known := places[text]; !known {
			places[text] = len(reasons)
			reasons = append(reasons, nothingShown(text))
		}
		reason := &reasons[places[text]]
		reason.Nodes = append(reason.Nodes, unit.Nodes...)
	}
	return reasons
}

// burnGap says what a node has not shown, or is empty.
func burnGap(unit schemas.Unit, tests []schemas.BurnTest, required schemas.Duration) string {
	if unit.Burn == nil || len(unit.Burn.GPUs) == 0 {
		return "no GPU was tested"
	}
	has := map[schemas.CheckName]bool{}
	testPassed := false
	for _, check := range unit.Checks {
		isTest := slices.Contains(schemas.BurnTests(), schemas.BurnTest(check.Name))
		isNeeded := isTest || check.Name == schemas.CheckAllGPUs || check.Name == schemas.CheckLimits
		if isNeeded && check.Status == schemas.NotChecked && !check.Inapplicable && !check.Ignored {
			return fmt.Sprintf("%s was not checked: %s", check.Name, check.Reason)
		}
		has[check.Name] = true
		testPassed = testPassed || isTest && check.Status == schemas.Passed
	}
	for _, test := range tests {
		if !has[schemas.CheckName(test)] {
			return fmt.Sprintf("the test %s was not run", test)
		}
	}
	switch {
	case !testPassed:
		return "none of the tests applies to the node's GPUs"
	case unit.Burn.BurnedIn < required:
		return fmt.Sprintf("the burn-in ran for only %v of %v", unit.Burn.BurnedIn, required)
	default:
		return ""
	}
}
