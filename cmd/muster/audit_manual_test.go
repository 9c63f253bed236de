package main

import (
	"regexp"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestTheAuditsManualHasEveryFactInItsRole(t *testing.T) {
	b := parallelBed(t)
	page := testbed.Read(t, "../../docs/reference/audit.md")
	marks := map[schemas.FactRole]string{schemas.Capacity: "**", schemas.Reading: "*"}
	for _, fact := range schemas.AuditedFacts() {
		mark := marks[fact.Audited.Role]
		if !strings.Contains(page, " "+mark+"`"+fact.Name+"`"+mark) {
			t.Errorf("the table of facts lacks %s%s%[1]s", mark, fact.Name)
		}
	}
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1]
	b.muster("validate", b.write("audit.yaml", example)).exits(0)
}
