package main

import (
	"slices"
	"strings"

	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

// withoutRepeats leaves out the reasons that only say again what an error of their stage has said.
func withoutRepeats(reasons []schemas.ReasonSummary) []schemas.ReasonSummary {
	errorsOf := map[string][]schemas.ReasonSummary{}
	for _, reason := range reasons {
		if verdict.ReasonKind(reason.Kind) == verdict.ReasonError {
			errorsOf[reason.Stage] = append(errorsOf[reason.Stage], reason)
		}
	}
	return slices.DeleteFunc(slices.Clone(reasons), func(reason schemas.ReasonSummary) bool {
		errs := errorsOf[reason.Stage]
		switch verdict.ReasonKind(reason.Kind) {
		case verdict.ReasonUnfinished:
			return len(errs) > 0 && reason.CaseID != ""
		case verdict.ReasonPreflight:
			return slices.ContainsFunc(errs, func(err schemas.ReasonSummary) bool { return strings.Contains(shortText(err), shortText(reason)) })
		default:
			return false
		}
	})
}

func reasonPlace(reason schemas.ReasonSummary) string {
	switch {
	case reason.CaseID != "":
		return reason.CaseID + ": "
	case reason.Stage != "" && len(reason.Nodes) > 0:
		return reason.Stage + "/" + words.Nodes(reason.Nodes) + ": "
	case reason.Stage != "":
		return reason.Stage + ": "
	default:
		return ""
	}
}

// shortText has the first two lines of a reason, since the first may only introduce a list.
func shortText(reason schemas.ReasonSummary) string {
	lines := strings.Split(reason.Text, "\n")
	return strings.Join(lines[:min(2, len(lines))], " ")
}
