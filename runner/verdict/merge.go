package verdict

import (
	"slices"
	"strings"

	"muster/schemas"
)

// These limits keep a check small over the many cycles of a soak.
const (
	maxNotes       = 50
	maxReasonLines = 50
	maxFindings    = 256
)

// A checkKey is the same for two results of one check.
type checkKey struct {
	name    schemas.CheckName
	subject string
	row     schemas.RowKey
}

func keyOfCheck(check schemas.Check) checkKey {
	key := checkKey{name: check.Name, subject: check.Subject, row: schemas.RowKey{RequestedSize: check.RequestedSize, InPlace: -1}}
	if check.InPlace != nil {
		key.row.InPlace = *check.InPlace
	}
	return key
}

// Worst merges the checks of a further cycle into those so far. Of each check it keeps
// the worst result, with the notes and the faulty nodes of all. It changes neither argument.
func Worst(sofar, cycle []schemas.Check) []schemas.Check {
	merged := slices.Clone(sofar)
	places := make(map[checkKey]int, len(merged))
	for i, check := range merged {
		places[keyOfCheck(check)] = i
	}
	for _, next := range cycle {
		key := keyOfCheck(next)
		if i, known := places[key]; known {
			merged[i] = mergeChecks(merged[i], next)
			continue
		}
		places[key] = len(merged)
		merged = append(merged, next)
	}
	return merged
}

func mergeChecks(earlier, later schemas.Check) schemas.Check {
	kept, other := earlier, later
	if isWorse(later, earlier) {
		kept, other = later, earlier
	}
	kept.Notes = earlier.Notes
	for _, note := range later.Notes {
		if len(kept.Notes) < maxNotes && !slices.Contains(kept.Notes, note) {
			kept.Notes = append(slices.Clip(kept.Notes), note)
		}
	}
	if kept.Status == other.Status && len(other.Nodes) > 0 {
		kept = withFaultsOf(kept, other)
	}
	if len(other.FailedGroups) > 0 {
		kept = withGroupsOf(kept, other)
	}
	return kept
}

func isWorse(a, b schemas.Check) bool {
	if severity(a) != severity(b) {
		return severity(a) > severity(b)
	}
	if a.Margin == nil || b.Margin == nil {
		// A measurement that missed its limit says more than one that was never made.
		return a.Margin != nil && a.Status == schemas.Failed
	}
	return *a.Margin < *b.Margin
}

// severity ranks a status that this release does not know with those that were not checked.
func severity(check schemas.Check) int {
	switch {
	case check.Status == schemas.Failed:
		return 3
	case check.Status == schemas.Passed:
		return 1
	case check.Inapplicable:
		return 0
	default:
		return 2
	}
}

// withFaultsOf adds the nodes that another result of the check found at fault, and its
// findings on parts for which there is none yet. A node's first finding is always kept.
func withFaultsOf(kept, other schemas.Check) schemas.Check {
	type part struct{ node, subject string }
	parts := map[part]bool{}
	nodes := map[string]bool{}
	record := func(finding schemas.Finding) (newPart, newNode bool) {
		for _, node := range append([]string{finding.Node}, finding.SameOn...) {
			newPart = newPart || !parts[part{node, finding.Subject}]
			newNode = newNode || !nodes[node]
			parts[part{node, finding.Subject}] = true
			nodes[node] = true
		}
		return newPart, newNode
	}
	for _, finding := range kept.Findings {
		record(finding)
	}
	kept.Findings = slices.Clip(kept.Findings)
	for _, finding := range other.Findings {
		newPart, newNode := record(finding)
		if newNode || newPart && len(kept.Findings) < maxFindings {
			kept.Findings = append(kept.Findings, finding)
			if strings.Count(kept.Reason, "\n")+1 < maxReasonLines {
				kept.Reason += "\n" + finding.Node + ": " + finding.Text()
			}
		}
	}
	kept.Nodes = slices.Concat(kept.Nodes, other.Nodes)
	slices.Sort(kept.Nodes)
	kept.Nodes = slices.Compact(kept.Nodes)
	return kept
}
