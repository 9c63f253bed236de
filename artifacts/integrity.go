package artifacts

import (
	"fmt"
	"slices"

	"muster/runner/verdict"
	"muster/schemas"
)

// releaseWithoutChecksum is the only one whose runs may lack a checksum.
const releaseWithoutChecksum = "0.1.0"

// assess sets the integrity of a run that was decoded from text, and lists why it is altered.
func assess(run *schemas.Run, text []byte) (problems []string, err error) {
	if problem := checksumProblem(run, text); problem != "" {
		problems = append(problems, problem)
	}
	problems = append(problems, contradictions(run)...)
	if len(problems) == 0 {
		problems = stageContradictions(run)
	}
	if len(problems) == 0 && run.Checksum == "" {
		// Without a checksum, the schema is all that is left to hold the file to.
		if problems, err = schemaProblems(text); err != nil {
			return nil, err
		}
	}
	switch {
	case len(problems) > 0:
		run.Integrity = schemas.IntegrityAltered
		run.Edited = true
	case run.Checksum == "" || copyOfUnsealed(run):
		run.Integrity = schemas.IntegrityUnsealed
	default:
		run.Integrity = schemas.IntegrityIntact
	}
	return problems, nil
}

func checksumProblem(run *schemas.Run, text []byte) string {
	oldRelease := run.Tool.Version == releaseWithoutChecksum
	switch {
	case run.Checksum == "" && !oldRelease:
		return fmt.Sprintf("the checksum was removed: muster %s always writes one", run.Tool.Version)
	case run.Checksum == "" && hasLaterParts(run):
		return "the checksum was removed: the run is said to be from muster 0.1.0, but has parts that only later releases write"
	case run.Checksum == "":
		return ""
	}
	// A key that stands twice is an error here, since readers differ on which one counts.
	sum, err := contentChecksum(text)
	if err != nil || sum != run.Checksum {
		return "the content does not fit the checksum: it was changed after muster wrote it"
	}
	if copyOfUnsealed(run) && !oldRelease {
		return "it is a judged copy of a run whose checksum had been removed"
	}
	return ""
}

// copyOfUnsealed recognizes a judged copy whose original had no checksum. Release
// 0.2.0 gave such a copy a checksum, which says nothing about its measurements.
func copyOfUnsealed(run *schemas.Run) bool {
	return run.Rejudged != nil && (run.Rejudged.Checksum == "" || run.Tool.Version == releaseWithoutChecksum)
}

// hasLaterParts reports whether a run holds anything that release 0.1.0 could not write.
func hasLaterParts(run *schemas.Run) bool {
	laterCase := func(c schemas.Case) bool {
		return c.Stage != "" || c.Progress != "" || c.Transport != nil || c.Side != "" || c.Source != nil
	}
	return run.Command != "run" && run.Command != "preflight" ||
		len(run.Stages) > 0 || len(run.Attempts) > 0 || run.Note != "" || slices.ContainsFunc(run.Cases, laterCase) ||
		run.Exclusion != nil || run.Diagnosis != nil || run.Comparison != nil || run.Imported != nil
}

// contradictions lists where the summary says something else than the results.
func contradictions(run *schemas.Run) []string {
	if counted := run.Recount(); counted != run.Summary {
		return []string{fmt.Sprintf("the summary does not fit the cases, of which %d passed, %d failed and %d were skipped",
			counted.CasesPassed, counted.CasesFailed, counted.CasesSkipped)}
	}
	if run.Summary.OverallStatus != schemas.RunPassed {
		return nil
	}
	// A run of a newer release may have stages that this one cannot judge. It does not pass, but is not altered.
	outcome := verdict.Conclude(run)
	switch {
	case outcome.Has(verdict.ReasonCaseFailed):
		return []string{"the run is said to have passed, but a case failed"}
	case outcome.Status == schemas.RunPassed, outcome.Status != schemas.RunFailed && outcome.Has(verdict.ReasonUnknownStage):
		return nil
	default:
		return []string{"the run is said to have passed, but its results say otherwise: " + outcome.Reasons[0].Text}
	}
}
