package report

import "muster/schemas"

func init() { sections[schemas.KindPreflight] = preflightSection }

func preflightSection(s *stage) section {
	preflight := basicSection(s)
	preflight.title = "Preflight report"
	preflight.command = "preflight"
	preflight.tally = ""
	preflight.shortTally = "preflight only"
	preflight.onlyChecksNodes = true
	preflight.listsChecks = true
	return preflight
}
