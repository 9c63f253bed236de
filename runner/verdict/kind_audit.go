package verdict

import (
	"slices"

	"muster/schemas"
)

func init() { kinds[schemas.KindAudit] = kindRules{missing: missingAudit} }

// missingAudit asks of each node an audit, and that its expectations were all read.
func missingAudit(view schemas.StageView) []Reason {
	if len(view.Units) == 0 {
		return []Reason{nothingShown("run.json has no audit of any node")}
	}
	entry, _ := view.Config.StageNamed(view.Name)
	var reasons []Reason
	add := func(text string, nodes []string) {
		i := slices.IndexFunc(reasons, func(reason Reason) bool { return reason.Text == text })
		if i < 0 {
			i = len(reasons)
			reasons = append(reasons, nothingShown(text))
		}
		reasons[i].Nodes = append(reasons[i].Nodes, nodes...)
	}
	for _, unit := range view.Units {
		expect := slices.IndexFunc(unit.Checks, func(check schemas.Check) bool { return check.Name == schemas.CheckExpect })
		switch {
		case unit.Error != "":
		case unit.Audit == nil || len(unit.Checks) == 0:
			add("no audit is recorded", unit.Nodes)
		case expect < 0 && len(entry.Expect) > 0:
			add("run.json does not show that the expectations were checked", unit.Nodes)
		case expect >= 0 && unit.Checks[expect].Status == schemas.NotChecked:
			add("an expectation could not be checked: "+unit.Checks[expect].Reason, unit.Nodes)
		}
	}
	return reasons
}
