package verdict

import (
	"slices"

	"muster/schemas"
)

// A Reason is one thing that keeps a run or a stage from passing.
type Reason struct {
	Kind ReasonKind
	// Status is what the run would be if this were its only reason.
	Status schemas.RunStatus
	// Stage is the name of the stage concerned. It is empty for the run as a whole.
	Stage string
	// Case is the case concerned, as an index into the run's cases.
	Case *int
	// Check is the check concerned.
	Check *schemas.Check
	// Nodes are the nodes concerned, where they are known.
	Nodes []string
	// Text describes the reason. It may have several lines, and may hold any character.
	Text string
}

// ReasonKind says which part of a run a reason comes from.
type ReasonKind string

// The kinds of reason.
const (
	// ReasonAltered is a file that cannot be trusted.
	ReasonAltered ReasonKind = "altered"
	// ReasonRunning is a run that goes on, or whose runner was killed.
	ReasonRunning ReasonKind = "running"
	// ReasonInterrupted is a run that was stopped before its end.
	ReasonInterrupted ReasonKind = "interrupted"
	// ReasonRecorded is a recorded verdict that nothing else in the run explains.
	ReasonRecorded ReasonKind = "recorded"
	// ReasonOriginal is a judged copy of a run that came to no verdict.
	ReasonOriginal ReasonKind = "original"
	// ReasonError is the error of the run, a stage or a unit.
	ReasonError ReasonKind = "error"
	// ReasonPreflight is a check of the preflight that failed.
	ReasonPreflight ReasonKind = "preflight"
	// ReasonUnitCheck is a check of a unit that failed.
	ReasonUnitCheck ReasonKind = "unit_check"
	// ReasonCaseFailed is a case that failed.
	ReasonCaseFailed ReasonKind = "case_failed"
	// ReasonUnfinished is a case, a unit or a stage whose work was not done to the end.
	ReasonUnfinished ReasonKind = "unfinished"
	// ReasonUndecidedGate is a gate that the recorded rows cannot decide.
	ReasonUndecidedGate ReasonKind = "undecided_gate"
	// ReasonDiagnosis is a diagnosis that has a suspect, has missed a limit, or cannot decide.
	ReasonDiagnosis ReasonKind = "diagnosis"
	// ReasonComparison is a comparison that has a regression, or cannot decide.
	ReasonComparison ReasonKind = "comparison"
	// ReasonNothingShown is a stage that lacks the results on which a pass would rest.
	ReasonNothingShown ReasonKind = "nothing_shown"
	// ReasonStageSkipped is a stage that was not run.
	ReasonStageSkipped ReasonKind = "stage_skipped"
	// ReasonExcluded is a stage without a failure that has excluded nodes, as it can be in a judged copy.
	ReasonExcluded ReasonKind = "excluded"
	// ReasonUnknownStage is a stage of a kind that this release does not know, or a case of no stage.
	ReasonUnknownStage ReasonKind = "unknown_stage"
	// ReasonCleanup is a clean-up that was not confirmed on every node.
	ReasonCleanup ReasonKind = "cleanup"
)

// gravity orders the statuses. The gravest of a run's reasons is the run's status.
func gravity(status schemas.RunStatus) int {
	order := []schemas.RunStatus{
		schemas.RunPassed, schemas.RunInconclusive, schemas.RunError,
		schemas.RunFailed, schemas.RunInterrupted, schemas.RunRunning,
	}
	return slices.Index(order, status)
}

func statusOf(reasons []Reason) schemas.RunStatus {
	status := schemas.RunPassed
	for _, reason := range reasons {
		if gravity(reason.Status) > gravity(status) {
			status = reason.Status
		}
	}
	return status
}

func hasReason(reasons []Reason, kind ReasonKind) bool {
	return slices.ContainsFunc(reasons, func(reason Reason) bool { return reason.Kind == kind })
}

func nothingShown(text string) Reason {
	return Reason{Kind: ReasonNothingShown, Status: schemas.RunInconclusive, Text: text}
}
