package leak

import (
	"fmt"

	"muster/runner/internal/check"
	"muster/schemas"
	"muster/schemas/words"
)

// Unwatched is the check of a soak that has no assessment.
func Unwatched() schemas.Check {
	return schemas.Check{
		Name: schemas.CheckMemoryLeak, Status: schemas.NotChecked, Inapplicable: true,
		Reason: "no ranks lived long enough to show a leak: the soak is short, or its ranks restart for cases with other variables",
	}
}

// Check words an assessment.
func (a *Assessment) Check() schemas.Check {
	var findings check.Findings
	for _, leak := range a.Leaks {
		finding := schemas.Finding{
			Node: leak.Node, Subject: fmt.Sprintf("%s memory of rank %d", leak.Memory, leak.Rank),
			Expected: "no steady growth", Found: rate(leak), Message: a.Describe(leak),
		}
		if a.Fatal {
			findings.Fail(finding)
		} else {
			findings.Note(finding)
		}
	}
	evidence := fmt.Sprintf("no rank's memory grew steadily in %s", words.Seconds(a.WatchedSeconds))
	if len(a.Leaks) > 0 {
		evidence = "no node ran short of memory, but see the notes"
	}
	return findings.Check(schemas.CheckMemoryLeak, evidence)
}

// Describe words one of the assessment's leaks, without the name of its node.
func (a *Assessment) Describe(leak schemas.MemoryLeak) string {
	memory := "host memory"
	if leak.Memory == schemas.GPUMemory {
		memory = "GPU memory"
	}
	text := fmt.Sprintf("rank %d leaks %s at %s", leak.Rank, memory, rate(leak))
	if leak.FreeBytes == 0 {
		return text + "; how much is free is not known"
	}
	text += fmt.Sprintf("; the %s that are free would run out in %s", amount(float64(leak.FreeBytes)), words.Seconds(leak.RunsOutInSeconds))
	switch {
	case a.Fatal:
		return text + fmt.Sprintf(", so muster ended the soak with %s to go", words.Seconds(a.Left.Seconds()))
	case leak.RunsOutInSeconds < a.Left.Seconds():
		return text + ", before the soak ends, which muster will end early if this goes on"
	default:
		return text + ", after the soak has ended"
	}
}

func rate(leak schemas.MemoryLeak) string { return amount(leak.BytesPerSecond) + " a second" }

func amount(bytes float64) string {
	unit := "B"
	for _, larger := range []string{"kB", "MB", "GB", "TB"} {
		if bytes >= 1000 {
			bytes /= 1000
			unit = larger
		}
	}
	return fmt.Sprintf("%.1f %s", bytes, unit)
}
