package check

import (
	"fmt"
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

// Expect holds a node to the expectations. One that cannot be read leaves the check not_checked, which is no pass.
func Expect(node schemas.NodeAudit, expectations schemas.Expectations) schemas.Check {
	f := Findings{OneNode: true}
	for _, fact := range schemas.AuditedFacts() {
		expectation, given := expectations[schemas.FactName(fact.Name)]
		if !given {
			continue
		}
		values := fact.Audited.Values(node.Audit)
		if len(values) == 0 {
			f.Unknownf(node.Node, "%s cannot be read, since the node has no such device in use", fact.Name)
		}
		for _, same := range byText(values) {
			subject := factSubject(fact, same)
			if same[0].Text == "" {
				f.Unknownf(node.Node, "%s cannot be read%s", subject, whyUnread(fact))
				continue
			}
			expected := expectation.Unmet(fact.Audited.Type, same[0].Text)
			if expected == "" {
				continue
			}
			found := fact.Audited.Show(same[0].Text)
			message := fmt.Sprintf("%s is %s, but should be %s", subject, found, expected)
			if fact.Audited.Type == schemas.WordsFact {
				message = fmt.Sprintf("%s does not meet %s", subject, expected)
			}
			f.Fail(schemas.Finding{Node: node.Node, Subject: subject, Expected: expected, Found: found, Message: message})
		}
	}
	check := f.Check(schemas.CheckExpect, words.Count(len(expectations), "expectation")+" met")
	check.Required = true
	if check.Status == schemas.Failed {
		check.Notes = f.remarks(f.unknown) // These would otherwise show only after the repair.
	}
	return check
}

func whyUnread(fact schemas.NodeFact) string {
	switch fact.Name {
	case "acs":
		return "; it needs root or `sudo: true`, and no hypervisor; a container must be privileged"
	case "os":
		return "; a container sees only the system of its image"
	default:
		return ""
	}
}

// byText groups the values that are equal.
func byText(values []schemas.FactValue) (groups [][]schemas.FactValue) {
	for _, value := range values {
		i := slices.IndexFunc(groups, func(group []schemas.FactValue) bool { return group[0].Text == value.Text })
		if i < 0 {
			groups = append(groups, []schemas.FactValue{value})
		} else {
			groups[i] = append(groups[i], value)
		}
	}
	return groups
}

// factSubject is the name of a fact, with the GPUs or NICs that it is said of.
func factSubject(fact schemas.NodeFact, values []schemas.FactValue) string {
	if values[0].Part.Kind == schemas.PartHost {
		return fact.Name
	}
	parts := make([]schemas.Part, len(values))
	for i, value := range values {
		parts[i] = value.Part
	}
	return fact.Name + " of " + partList(parts, schemas.Part.Title)
}
