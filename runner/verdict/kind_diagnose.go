package verdict

import (
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

func init() { kinds[schemas.KindDiagnose] = kindRules{missing: missingDiagnosis} }

func missingDiagnosis(view schemas.StageView) []Reason {
	if view.Diagnosis == nil {
		return []Reason{nothingShown("no diagnosis was made")}
	}
	return nil
}

// diagnosisReasons holds for a stage of any kind, since a missed gate may start a diagnosis.
func diagnosisReasons(diagnosis *schemas.Diagnosis) []Reason {
	if diagnosis == nil {
		return nil
	}
	reason := Reason{Kind: ReasonDiagnosis, Nodes: suspectNodes(diagnosis)}
	reason.Text = "the diagnosis found " + words.Diagnosis(diagnosis)
	switch {
	case diagnosis.Outcome == schemas.DiagnosisSuspects || len(diagnosis.Suspects) > 0:
		reason.Status = schemas.RunFailed
	case diagnosis.Outcome == schemas.DiagnosisBelowLimit || len(diagnosis.MissedLimits) > 0:
		reason.Status = schemas.RunFailed
	case diagnosis.Outcome != schemas.DiagnosisHealthy || hasCheck(diagnosis.Checks, schemas.Failed):
		reason.Status = schemas.RunInconclusive
	default:
		return nil
	}
	return []Reason{reason}
}

func suspectNodes(diagnosis *schemas.Diagnosis) []string {
	var nodes []string
	for _, suspect := range diagnosis.Suspects {
		nodes = append(nodes, suspect.Nodes...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
