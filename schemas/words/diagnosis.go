package words

import (
	"fmt"
	"strings"

	"muster/schemas"
)

// Suspect names a part, as in "node n3", "rail 2 of n3" or "link between n3 and n5".
func Suspect(s schemas.Suspect) string {
	nodes := strings.Join(s.Nodes, " and ")
	switch {
	case s.Kind == schemas.SuspectNode:
		return "node " + nodes
	case s.Kind == schemas.SuspectRail && s.Rail != nil:
		return fmt.Sprintf("rail %d of %s", *s.Rail, nodes)
	case s.Rack != "":
		nodes = "rack " + s.Rack + " and the others"
	}
	if s.Rail != nil {
		nodes += fmt.Sprint(", on rail ", *s.Rail)
	}
	return "link between " + nodes
}

// Diagnosis sums one up, as in "2 suspects after 5 rounds".
func Diagnosis(d *schemas.Diagnosis) string {
	found := "no suspect"
	switch d.Outcome {
	case schemas.DiagnosisSuspects:
		found = Count(len(d.Suspects), "suspect")
	case schemas.DiagnosisBelowLimit:
		found = "a missed limit but no suspect"
	case schemas.DiagnosisInconclusive:
		found = "no answer"
	}
	return found + " after " + Count(len(d.Rounds), "round")
}
