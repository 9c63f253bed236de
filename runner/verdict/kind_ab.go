package verdict

import (
	"cmp"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

func init() { kinds[schemas.KindAB] = kindRules{timesCollectives: true, missing: missingComparison} }

func missingComparison(view schemas.StageView) []Reason {
	if view.Comparison == nil {
		return []Reason{nothingShown("the two sides were not compared")}
	}
	return missingCases(view)
}

func comparisonReasons(comparison *schemas.Comparison) []Reason {
	if comparison == nil {
		return nil
	}
	total := comparison.Total()
	claimsPass := comparison.Status == schemas.RunPassed
	switch {
	case comparison.Status == schemas.RunFailed, claimsPass && total.Regressions > 0:
		return []Reason{{Kind: ReasonComparison, Status: schemas.RunFailed, Text: words.Keys(total)}}
	case !claimsPass || total.Inconclusive > 0 || len(comparison.Reasons) > 0:
		text := cmp.Or(strings.Join(comparison.Reasons, "\n"), "the comparison has no verdict")
		return []Reason{{Kind: ReasonComparison, Status: schemas.RunInconclusive, Text: text}}
	default:
		return nil
	}
}
