package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

// xmlText spells out the characters that XML has no way to hold.
type xmlText string

func (t xmlText) MarshalText() ([]byte, error) { return []byte(words.Printable(string(t))), nil }

type junitCounts struct {
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    xmlText  `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Skipped    int              `xml:"skipped,attr"`
	Timestamp  string           `xml:"timestamp,attr"`
	Properties *junitProperties `xml:"properties"`
	Cases      []junitCase      `xml:"testcase"`
}

type junitProperties struct {
	List []junitProperty `xml:"property"`
}

type junitProperty struct {
	Name  xmlText `xml:"name,attr"`
	Value xmlText `xml:"value,attr"`
}

type junitCase struct {
	Name    xmlText       `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  xmlText       `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message xmlText `xml:"message,attr"`
	Text    xmlText `xml:",chardata"`
}

func junitTime(seconds float64) string { return fmt.Sprintf("%.3f", seconds) }

// junitTest fails if the tone is bad, and is skipped unless it is good.
func junitTest(name string, tone doc.Tone, why, output string) junitCase {
	test := junitCase{Name: xmlText(words.OneLine(name)), Time: junitTime(0), Output: xmlText(output)}
	headline, _, _ := strings.Cut(why, "\n")
	problem := &junitProblem{Message: xmlText(headline), Text: xmlText(why)}
	switch tone {
	case doc.Good, doc.Mended:
	case doc.Bad:
		test.Failure = problem
	default:
		test.Skipped = problem
	}
	return test
}

func checkTest(check schemas.Check) junitCase {
	return junitTest(string(check.Name), statusCell(check.Status).Tone, check.Reason, evidence(check))
}

func applicable(check schemas.Check) bool { return !check.Inapplicable }

func unitCheckTest(c scopedCheck) junitCase {
	return junitTest(fmt.Sprintf("%s (%s)", checkName(c.Check), c.scope), statusCell(c.Status).Tone, c.Reason, evidence(c.Check))
}

func caseTest(c *caseView) junitCase {
	output := append([]string{c.title()}, each(c.Checks, checkLine)...)
	if c.Failure != nil {
		output = slices.Concat(output, each(shownSteps(c.Failure), lastStepLine), words.WithoutRegisters(c.Failure.LogTails[valueOf(c.Failure.Node)]))
	}
	test := junitTest(c.CaseID, statusCell(c.Status).Tone, c.why(), strings.Join(output, "\n"))
	test.Time = junitTime(valueOf(c.Transport).Seconds)
	return test
}

// A testGroup becomes a suite, unless it is empty.
type testGroup struct {
	name  string
	tests []junitCase
}

// caseTests has a group for each side, since `muster ab` gives the cases of both sides the same ids.
func (set caseSet) caseTests() (groups []testGroup) {
	for _, side := range groupBy(set.cases, func(c *caseView) schemas.Side { return c.Side }) {
		groups = append(groups, testGroup{joined(".", "cases", string(side.key)), each(side.items, caseTest)})
	}
	return groups
}

func stageTest(s *stage) junitCase {
	result := s.statusCell()
	output := joined("\n", s.description(), cellLine(result), s.timeSentence())
	test := junitTest(s.Name, result.Tone, string(s.Status)+": "+s.detail(), output)
	test.Time = junitTime(time.Duration(s.ActualDuration).Seconds())
	return test
}

func cellLine(cell doc.Cell) string { return cell.Text + when(cell.Note != "", " ("+cell.Note+")") }

// nodeTest has the node's row of the table of node by stage, and the messages of the failures that it is at fault for.
func (v *view) nodeTest(n *nodeResult) junitCase {
	var results, why []string
	for i, s := range v.stages {
		line := s.Name + ": " + cellLine(n.cells[i])
		results = append(results, line)
		if n.cells[i].Tone == doc.Bad {
			why = slices.Concat(why, []string{line}, valueOf(valueOf(s.nodes[n.name]).failure).lines)
		}
	}
	result := n.statusCell()
	return junitTest(n.name, result.Tone, cmp.Or(strings.Join(why, "\n"), result.Text), strings.Join(results, "\n"))
}

// verdictTest is never skipped, since CI servers count a skip as green.
func (v *view) verdictTest() junitCase {
	headline := v.headline()
	lines := each(slices.Concat(headline.Reasons, v.notices()), factLine)
	text := strings.Join(append([]string{headline.Word + ". " + headline.Summary}, lines...), "\n")
	test := junitTest("verdict", headline.Tone, text, text)
	test.Error = test.Skipped
	test.Skipped = nil
	test.Time = junitTime(v.seconds())
	return test
}

func (v *view) testGroups() []testGroup {
	groups := []testGroup{{"run", []junitCase{v.verdictTest()}}}
	if v.acceptance {
		groups = append(groups, testGroup{"stages", each(v.stages, stageTest)}, testGroup{"nodes", each(v.nodes, v.nodeTest)})
	}
	for _, s := range v.parts {
		preflight := testGroup{"preflight", each(filter(s.shownPreflight(), applicable), checkTest)}
		units := testGroup{"units", each(s.unitChecks(), unitCheckTest)}
		for _, group := range append([]testGroup{preflight, units}, s.section.tests()...) {
			group.name = when(v.staged(), s.Name+".") + group.name
			groups = append(groups, group)
		}
	}
	if v.Cleanup != nil {
		groups = append(groups, testGroup{"cleanup", []junitCase{checkTest(*v.Cleanup)}})
	}
	return filter(groups, func(group testGroup) bool { return len(group.tests) > 0 })
}

func newSuite(group testGroup, started time.Time) junitSuite {
	suite := junitSuite{
		Name: "muster." + words.OneLine(group.name), Timestamp: started.UTC().Format("2006-01-02T15:04:05"), Cases: group.tests,
	}
	suite.Tests = len(suite.Cases)
	suite.Time = junitTime(0)
	for i, test := range suite.Cases {
		suite.Cases[i].Class = suite.Name
		switch {
		case test.Failure != nil:
			suite.Failures++
		case test.Error != nil:
			suite.Errors++
		case test.Skipped != nil:
			suite.Skipped++
		}
	}
	return suite
}

func (v *view) writeJUnit(w io.Writer) error {
	file := junitFile{Name: xmlText("muster " + v.RunID)}
	file.Time = junitTime(v.seconds())
	for _, group := range v.testGroups() {
		suite := newSuite(group, v.StartedAt)
		file.Tests += suite.Tests
		file.Failures += suite.Failures
		file.Errors += suite.Errors
		file.Suites = append(file.Suites, suite)
	}
	run := &file.Suites[0]
	run.Time = file.Time
	run.Properties = &junitProperties{}
	identity := doc.Facts{{Label: "Run", Text: v.RunID}, {Label: "Title", Text: v.Config.Acceptance.Title}}
	for _, fact := range slices.Concat(identity, v.parties(), v.notices(), v.facts(), v.attemptFacts(), doc.Facts{v.checksumFact()}).Filled() {
		run.Properties.List = append(run.Properties.List, junitProperty{xmlText(fact.Label), xmlText(fact.Text)})
	}
	text, err := xml.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
