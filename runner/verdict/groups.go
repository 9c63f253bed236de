package verdict

import (
	"cmp"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// ofGroup marks the checks of one group of a split as that group's. members has the nodes of every group.
func (s Criteria) ofGroup(checks []schemas.Check, group int, members [][]string) []schemas.Check {
	var nodes []string
	if group >= 0 && group < len(members) {
		nodes = members[group]
	}
	for i := range checks {
		check := &checks[i]
		// A crash in one group stops all of them, so a missing row says nothing about its own group.
		missing := check.Name == schemas.CheckResults || check.Name.Gate() && check.Measured == nil
		if missing || check.Status != schemas.Failed && check.Measured == nil {
			continue
		}
		check.Group = &group
		if check.Status != schemas.Failed {
			continue
		}
		check.Reason = words.Group(s.Case.Split, group, nodes) + ": " + check.Reason
		check.FailedGroups = []schemas.FailedGroup{{
			Group: group, Nodes: nodes, Reason: check.Reason,
			Cycle: check.Cycle, Limit: check.Limit, Measured: check.Measured, Margin: check.Margin,
		}}
		// For wrong data, the case's failure names the one node that had it.
		if check.Name.Gate() {
			check.Nodes = nodes
		}
	}
	return checks
}

// withGroupsOf adds the groups that failed in another result of the check. Of a group that failed in both, it keeps the worse result.
func withGroupsOf(kept, other schemas.Check) schemas.Check {
	groups := slices.Clone(kept.FailedGroups)
	for _, next := range other.FailedGroups {
		i, known := slices.BinarySearchFunc(groups, next.Group, func(g schemas.FailedGroup, number int) int {
			return cmp.Compare(g.Group, number)
		})
		switch {
		case !known:
			groups = slices.Insert(groups, i, next)
		case next.Margin != nil && groups[i].Margin != nil && *next.Margin < *groups[i].Margin:
			groups[i] = next
		}
	}
	var lines []string
	for _, group := range groups[:min(len(groups), maxReasonLines)] {
		lines = append(lines, group.Reason)
	}
	if len(groups) > maxReasonLines {
		lines = append(lines, "and "+words.Count(len(groups)-maxReasonLines, "more group"))
	}
	kept.FailedGroups = groups
	kept.Reason = strings.Join(lines, "\n")
	return kept
}

// GatedPlacement gives the placement that a chart of the case should follow: the first that gates judge, or else out of place.
func GatedPlacement(checks []schemas.Check) int {
	for _, check := range checks {
		if check.Name.Gate() && check.InPlace != nil {
			return *check.InPlace
		}
	}
	return 0
}
