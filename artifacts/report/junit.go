package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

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

func caseTest(c *caseView) junitCase {
	output := append([]string{c.title()}, each(c.Checks, checkLine)...)
	if c.Failure != nil {
		output = slices.Concat(output,
			each(c.Failure.LastSteps, func(s schemas.LastStep) string { return "ranks " + s.Ranks + ": " + s.Step }), c.Failure.LogTails[valueOf(c.Failure.Node)])
	}
	test := junitTest(c.CaseID, statusCell(c.Status).Tone, c.Error, strings.Join(output, "\n"))
	test.Time = junitTime(valueOf(c.Transport).Seconds)
	return test
}

func groupTest(group schemas.ComparedGroup) junitCase {
	lines := []string{words.Keys(group)}
	for _, k := range group.Keys {
		if k.Verdict != schemas.Unchanged {
			lines = append(lines, joined(": ", fmt.Sprint(k.RequestedSize, " ", words.Placement(k.InPlace)), string(k.Verdict), when(k.Change != nil, percent(valueOf(k.Change))), k.Reason))
		}
	}
	return junitTest(group.Name, groupStatus(group).Tone, strings.Join(lines, "\n"), "")
}

// verdictTest is never skipped, since CI servers count a skip as green.
func (v *view) verdictTest() junitCase {
	verdict := v.verdict()
	text := strings.Join(append([]string{verdict.Word + ". " + verdict.Summary},
		each(slices.Concat(verdict.Reasons, v.notices()), func(f doc.Fact) string { return joined(": ", f.Label, f.Text) })...), "\n")
	test := junitTest("verdict", verdict.Tone, text, text)
	test.Error, test.Skipped, test.Time = test.Skipped, nil, junitTime(v.seconds())
	return test
}

func (v *view) writeJUnit(w io.Writer) error {
	file := junitFile{Name: xmlText("muster " + v.RunID)}
	add := func(name string, tests ...junitCase) {
		if len(tests) == 0 {
			return
		}
		suite := junitSuite{Name: "muster." + name, Timestamp: v.StartedAt.UTC().Format("2006-01-02T15:04:05"), Cases: tests}
		suite.Tests, suite.Time = len(tests), junitTime(0)
		for i, test := range tests {
			tests[i].Class = suite.Name
			switch {
			case test.Failure != nil:
				suite.Failures++
			case test.Error != nil:
				suite.Errors++
			case test.Skipped != nil:
				suite.Skipped++
			}
		}
		file.Tests, file.Failures, file.Errors, file.Suites = file.Tests+suite.Tests, file.Failures+suite.Failures, file.Errors+suite.Errors, append(file.Suites, suite)
	}
	add("run", v.verdictTest())
	add("preflight", each(v.Preflight, checkTest)...)
	for _, side := range groupBy(v.cases, func(c *caseView) schemas.Side { return c.Side }) {
		add(joined(".", "cases", words.OneLine(string(side.key))), each(side.items, caseTest)...)
	}
	add("comparison", each(valueOf(v.Comparison).Groups, groupTest)...)
	add("diagnosis", each(valueOf(v.Diagnosis).Suspects, func(s schemas.Suspect) junitCase {
		return junitTest(words.Suspect(s), doc.Bad, strings.Join(s.Evidence, "\n"), "")
	})...)
	if v.Cleanup != nil {
		add("cleanup", checkTest(*v.Cleanup))
	}

	file.Time, file.Suites[0].Time = junitTime(v.seconds()), junitTime(v.seconds())
	properties := slices.DeleteFunc(slices.Concat([]doc.Fact{{Label: "Run", Text: v.RunID}}, v.notices(), v.facts()), func(f doc.Fact) bool { return f.Text == "" })
	file.Suites[0].Properties = &junitProperties{each(properties, func(f doc.Fact) junitProperty { return junitProperty{xmlText(f.Label), xmlText(f.Text)} })}
	text, err := xml.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
