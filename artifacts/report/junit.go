package report

import (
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
	case doc.Good:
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
	return junitTest(fmt.Sprintf("%s (%s)", c.Name, c.scope), statusCell(c.Status).Tone, c.Reason, evidence(c.Check))
}

func caseTest(c *caseView) junitCase {
	output := append([]string{c.title()}, each(c.Checks, checkLine)...)
	if c.Failure != nil {
		output = slices.Concat(output, each(c.Failure.LastSteps, lastStepLine), c.Failure.LogTails[valueOf(c.Failure.Node)])
	}
	test := junitTest(c.CaseID, statusCell(c.Status).Tone, c.Error, strings.Join(output, "\n"))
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
	return junitTest(s.Name, statusCell(s.Status).Tone, string(s.Status)+": "+s.detail(), "")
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
	groups := []testGroup{{"run", []junitCase{v.verdictTest()}}, {"stages", each(v.listedStages(), stageTest)}}
	for _, s := range v.parts {
		preflight := testGroup{"preflight", each(filter(s.Preflight, applicable), checkTest)}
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
	for _, fact := range slices.Concat(doc.Facts{{Label: "Run", Text: v.RunID}}, v.notices(), v.facts()).Filled() {
		run.Properties.List = append(run.Properties.List, junitProperty{xmlText(fact.Label), xmlText(fact.Text)})
	}
	text, err := xml.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
