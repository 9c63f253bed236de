package verdict

import (
	"fmt"
	"maps"
	"slices"

	"muster/schemas"
)

func init() {
	kinds[schemas.KindTransport] = kindRules{maySkip: transportMaySkip, missing: missingTransfers}
}

// transportMaySkip excuses a test that the hardware cannot do. Release 0.2.0 recorded no
// progress, but it gave a run with an unfinished case another status than passed.
func transportMaySkip(c schemas.Case) bool {
	return c.Transport != nil && (c.Progress == schemas.ProgressInapplicable || c.Progress == "")
}

// missingTransfers finds a part of the suite that, under some set of variables, has only skipped tests.
func missingTransfers(view schemas.StageView) []Reason {
	for _, c := range view.Cases {
		if recordedCaseStatus(c) != schemas.CaseSkipped || !transportMaySkip(c) {
			continue
		}
		covered := slices.ContainsFunc(view.Cases, func(other schemas.Case) bool { return coversFor(other, c) })
		if !covered {
			const format = "the part `%s` tested nothing, since all its transfers were skipped; %s: %s"
			return []Reason{nothingShown(fmt.Sprintf(format, c.Transport.Part, c.Name, c.Error))}
		}
	}
	return missingCases(view)
}

// coversFor reports whether c has shown that the skipped case's part works. The plugin's tests
// that name no kind of memory move almost no data, so they do not cover for those that do.
func coversFor(c, skipped schemas.Case) bool {
	return c.Transport != nil &&
		c.Transport.Part == skipped.Transport.Part &&
		(c.Transport.Memory == "") == (skipped.Transport.Memory == "") &&
		maps.Equal(c.Resolved.Env, skipped.Resolved.Env) &&
		recordedCaseStatus(c) == schemas.CasePassed
}
