package verdict

import (
	"cmp"
	"slices"

	"muster/schemas"
)

// CaseStatus gives a case's status from its failure, its checks and its progress.
// A case passes only if its work is complete and some check has passed.
func CaseStatus(c schemas.Case) schemas.CaseStatus {
	switch {
	case c.Failure != nil || hasCheck(c.Checks, schemas.Failed):
		return schemas.CaseFailed
	case c.Progress == "" && (c.Status == schemas.CasePassed || c.Status == schemas.CaseFailed):
		// Without a recorded progress, only the status shows that the case came to its end.
		return c.Status
	case c.Progress == schemas.ProgressComplete && hasCheck(c.Checks, schemas.Passed):
		return schemas.CasePassed
	default:
		return schemas.CaseSkipped
	}
}

// recordedCaseStatus is [CaseStatus], but never better than the status on record.
func recordedCaseStatus(c schemas.Case) schemas.CaseStatus {
	status := CaseStatus(c)
	switch {
	case c.Status == schemas.CaseFailed:
		return schemas.CaseFailed
	case status == schemas.CasePassed && c.Status != schemas.CasePassed:
		return schemas.CaseSkipped
	default:
		return status
	}
}

func hasCheck(checks []schemas.Check, status schemas.CheckStatus) bool {
	return slices.ContainsFunc(checks, func(check schemas.Check) bool { return check.Status == status })
}

// caseReasons judges the case that has that index in the run.
func caseReasons(c schemas.Case, index int, mayBeSkipped bool) []Reason {
	switch recordedCaseStatus(c) {
	case schemas.CaseFailed:
		text := cmp.Or(c.Error, Problems(c.Checks))
		if text == "" && c.Failure != nil {
			text = c.Failure.String()
		}
		return []Reason{{Kind: ReasonCaseFailed, Status: schemas.RunFailed, Case: &index, Nodes: c.Nodes, Text: text}}
	case schemas.CaseSkipped:
		if mayBeSkipped {
			return nil
		}
		text := cmp.Or(c.Error, "the case did not finish")
		return []Reason{{Kind: ReasonUnfinished, Status: schemas.RunError, Case: &index, Nodes: c.Nodes, Text: text}}
	}
	var reasons []Reason
	for _, check := range c.Checks {
		if check.Name.Gate() && check.Status != schemas.Passed {
			reasons = append(reasons, Reason{
				Kind: ReasonUndecidedGate, Status: schemas.RunInconclusive, Case: &index, Check: &check, Text: check.Reason,
			})
		}
	}
	return reasons
}
