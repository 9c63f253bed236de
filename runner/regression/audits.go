package regression

import (
	"cmp"
	"slices"

	"muster/schemas"
)

// CompareAudits lists what was swapped, upgraded or set differently on the nodes that
// both sides have audited. The runs are given oldest first. It is nil if a side has no audit.
func CompareAudits(baseline, candidate []*schemas.Run) *schemas.AuditComparison {
	earlier := map[string]schemas.Audit{}
	for _, audit := range schemas.LatestAudits(baseline...) {
		earlier[audit.Node] = audit.Audit
	}
	later := schemas.LatestAudits(candidate...)
	if len(earlier) == 0 || len(later) == 0 {
		return nil
	}
	comparison := &schemas.AuditComparison{}
	facts := schemas.AuditedFacts()
	for _, now := range later {
		before, known := earlier[now.Node]
		if !known {
			continue
		}
		comparison.Nodes++
		changes := changedParts(before.Parts(), now.Parts())
		for _, fact := range facts {
			changes = append(changes, changedFact(fact, before, now.Audit)...)
		}
		for _, change := range changes {
			change.Node = now.Node
			comparison.Changes = append(comparison.Changes, change)
		}
	}
	return comparison
}

// OnlyAudits compares runs of which at most one side has times. It passes only if neither has, and so none was left out.
func OnlyAudits(baseline, candidate []*schemas.Run, audits *schemas.AuditComparison, oneHasTimes bool) *schemas.Comparison {
	comparison := &schemas.Comparison{
		Status: schemas.RunPassed, Baseline: describe(baseline), Candidate: describe(candidate),
		Groups: []schemas.ComparedGroup{}, Audits: audits, Reasons: altered(baseline, candidate),
	}
	if oneHasTimes {
		comparison.Reasons = append(comparison.Reasons, "only one side has timed collectives, so no speed was compared")
	}
	if audits.Nodes == 0 {
		comparison.Reasons = append(comparison.Reasons, "the two sides have audited no node of the same name")
	}
	if len(comparison.Reasons) > 0 {
		comparison.Status = schemas.RunInconclusive
	}
	return comparison
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

func identity(part schemas.Part) string {
	if part.Serial != "" && part.ID != "" {
		return part.Serial + " (" + part.ID + ")"
	}
	return cmp.Or(part.Serial, part.ID, part.Model, "unknown")
}

// changedParts holds a serial number against a serial number only, since one side may have run without root.
func changedParts(before, after []schemas.Part) (changes []schemas.PartChange) {
	add := func(part schemas.Part, what, was, is string) {
		changes = append(changes, schemas.PartChange{Part: part.Name(), What: what, Before: was, After: is})
	}
	sameID := func(a schemas.Part) func(schemas.Part) bool {
		return func(b schemas.Part) bool { return a.Kind == b.Kind && a.ID != "" && a.ID == b.ID }
	}
	samePlace := func(a schemas.Part) func(schemas.Part) bool {
		return func(b schemas.Part) bool { return a.Kind == b.Kind && a.Place == b.Place }
	}
	for _, part := range after {
		atPlace := slices.IndexFunc(before, samePlace(part))
		withID := slices.IndexFunc(before, sameID(part))
		switch {
		case atPlace >= 0 && !differ(before[atPlace].ID, part.ID) && !differ(before[atPlace].Serial, part.Serial):
		case withID >= 0 && withID != atPlace:
			add(part, "moved", before[withID].Place, part.Place)
		case atPlace >= 0:
			add(part, "swapped", identity(before[atPlace]), identity(part))
		default:
			add(part, "added", "", identity(part))
		}
	}
	for _, part := range before {
		if !slices.ContainsFunc(after, samePlace(part)) && !slices.ContainsFunc(after, sameID(part)) {
			add(part, "removed", identity(part), "")
		}
	}
	return changes
}

func changedFact(fact schemas.NodeFact, before, after schemas.Audit) (changes []schemas.PartChange) {
	audited := fact.Audited
	if audited.Role == schemas.Reading {
		return nil
	}
	earlier := map[string]string{}
	for _, value := range audited.Values(before) {
		earlier[value.Part.Name()] = audited.EssenceOf(value.Text)
	}
	for _, value := range audited.Values(after) {
		was := earlier[value.Part.Name()]
		is := audited.EssenceOf(value.Text)
		if differ(was, is) && !audited.Alike(is, was) {
			was, is = audited.Contrast(was, is)
			changes = append(changes, schemas.PartChange{Part: value.Part.Name(), What: fact.Name, Before: was, After: is})
		}
	}
	return changes
}
