package report

import (
	"fmt"

	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindPreflight] = preflightSection }

func preflightSection(s *stage) section {
	count := func(status schemas.CheckStatus) int {
		return len(filter(s.Preflight, func(check schemas.Check) bool { return check.Status == status }))
	}
	preflight := basicSection(s)
	preflight.title = "Preflight report"
	preflight.command = "preflight"
	preflight.tally = ""
	preflight.shortTally = fmt.Sprintf("%s passed, %d failed", words.Count(count(schemas.Passed), "check"), count(schemas.Failed))
	preflight.onlyChecksNodes = true
	preflight.listsChecks = true
	return preflight
}
