package report

import (
	"encoding/csv"
	"encoding/xml"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

// junitResult is a file as a CI server reads it.
type junitResult struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Cases    []struct {
		Name    string    `xml:"name,attr"`
		Class   string    `xml:"classname,attr"`
		Failure *string   `xml:"failure"`
		Error   *string   `xml:"error"`
		Skipped *struct{} `xml:"skipped"`
		Output  string    `xml:"system-out"`
	} `xml:"testsuite>testcase"`
}

// readJUnit also wants the counts to be those of the test cases, and no two of these to have one name.
func readJUnit(t fataler, run *schemas.Run) (result junitResult) {
	must(t, xml.Unmarshal([]byte(render(t, run, schemas.JUnit)), &result))
	failures, errors, names := 0, 0, map[string]bool{}
	for _, c := range result.Cases {
		if names[c.Class+"/"+c.Name] = true; c.Failure != nil {
			failures++
		} else if c.Error != nil {
			errors++
		}
	}
	if result.Tests != len(names) || result.Failures != failures || result.Errors != errors {
		t.Fatal("the counts do not fit the test cases:", render(t, run, schemas.JUnit))
	}
	return result
}

// readCSV gives each line's fields by the names of their columns.
func readCSV(t fataler, run *schemas.Run) (lines []map[string]string) {
	records, err := csv.NewReader(strings.NewReader(render(t, run, schemas.CSV))).ReadAll()
	must(t, err)
	for _, record := range records[1:] {
		line := map[string]string{}
		for i, column := range records[0] {
			line[column] = record[i]
		}
		lines = append(lines, line)
	}
	return lines
}

func TestOnlyAWholePassReadsAsPassed(t *testing.T) {
	status := func(s schemas.RunStatus) func(*schemas.Run) {
		return func(run *schemas.Run) { run.Summary.OverallStatus = s }
	}
	diagnosed := func(outcome schemas.DiagnosisOutcome, s schemas.RunStatus) func(*schemas.Run) {
		return func(run *schemas.Run) {
			run.Command, run.Cases, run.Diagnosis, run.Summary.OverallStatus = "diagnose", nil, &schemas.Diagnosis{Outcome: outcome}, s
		}
	}
	transportSkipping := func(cases int) func(*schemas.Run) {
		return func(run *schemas.Run) {
			*run = *transportRun()
			run.Cases = slices.Repeat(run.Cases, cases)
			run.Cases[0].CaseID += ".first"
			skipLast(run, "the plugin cannot fuse")
		}
	}
	headline := regexp.MustCompile(`<div id="verdict" class="(\w+)"><div class="headline"><strong>([^<]*)</strong><p>([^<]*)`)
	for name, test := range map[string]struct {
		change func(*schemas.Run)
		want   string
	}{
		"passed":               {func(*schemas.Run) {}, "passed"},
		"healthy diagnosis":    {diagnosed(schemas.DiagnosisHealthy, schemas.RunPassed), "passed"},
		"failed":               {status(schemas.RunFailed), "failed"},
		"running":              {status(schemas.RunRunning), "not finished"},
		"interrupted":          {status(schemas.RunInterrupted), "interrupted"},
		"error":                {status(schemas.RunError), "no verdict"},
		"inconclusive":         {status(schemas.RunInconclusive), "inconclusive"},
		"unknown status":       {status("great"), "no verdict"},
		"preflight":            {func(run *schemas.Run) { run.Command = "preflight" }, "preflight only"},
		"a skipped case":       {func(run *schemas.Run) { skipLast(run, "not run yet") }, "no verdict"},
		"a missing capability": {transportSkipping(2), "passed"},
		"only skips":           {transportSkipping(1), "inconclusive"},
		"no case":              {func(run *schemas.Run) { run.Cases = nil }, "inconclusive"},
		"edited":               {func(run *schemas.Run) { run.Edited = true }, "altered"},
		"a missed limit":       {diagnosed(schemas.DiagnosisBelowLimit, schemas.RunFailed), "failed"},

		// A file without a checksum may have a summary that the rest belies.
		"a failed case":       {func(run *schemas.Run) { run.Cases[0].Status = schemas.CaseFailed }, "failed"},
		"a failed preflight":  {func(run *schemas.Run) { run.Preflight[0].Status = schemas.Failed }, "failed"},
		"a failed clean-up":   {func(run *schemas.Run) { run.Cleanup.Status = schemas.Failed }, "failed"},
		"an error":            {func(run *schemas.Run) { run.Error = "the disk is full" }, "no verdict"},
		"an open comparison":  {func(run *schemas.Run) { run.Comparison = &schemas.Comparison{Status: schemas.RunInconclusive} }, "inconclusive"},
		"an undecided search": {diagnosed(schemas.DiagnosisInconclusive, schemas.RunPassed), "inconclusive"},
	} {
		t.Run(name, func(t *testing.T) {
			run, green := passedRun(), test.want == "passed"
			test.change(run)
			head := headline.FindStringSubmatch(render(t, run, schemas.HTML))
			if !strings.EqualFold(head[2], test.want) || (head[1] == "good") != green || !green && strings.Contains(head[3], "passed") {
				t.Errorf("the HTML says %q", head[1:])
			}
			if line := strings.Split(render(t, run, schemas.Markdown), "\n")[2]; !strings.Contains(line, strings.ToUpper(test.want)+".**") {
				t.Errorf("the Markdown says %q", line)
			}
			if junit := readJUnit(t, run); (junit.Failures+junit.Errors == 0) != green {
				t.Errorf("JUnit has %d failures and %d errors", junit.Failures, junit.Errors)
			}
			lines := readCSV(t, run)
			if len(lines) == 0 || lines[0]["run_verdict"] != test.want || lines[len(lines)-1]["run_verdict"] != test.want {
				t.Errorf("the CSV says %q", first(lines, 1))
			}
		})
	}
}

func TestWhatLimitsAPassIsSaidAtTheTop(t *testing.T) {
	for notice, change := range map[string]func(*schemas.Run){
		"Host backend":    func(run *schemas.Run) { run.Backend = schemas.Host },
		"Shared machines": func(run *schemas.Run) { run.Cluster.Nodes[3].BootID = run.Cluster.Nodes[0].BootID },
		"Imported":        func(run *schemas.Run) { run.Imported = &schemas.Import{} },
		"Judged again":    func(run *schemas.Run) { run.Rejudged = &schemas.Rejudged{} },
		"Nodes left out":  func(run *schemas.Run) { run.Exclusion = &schemas.Exclusion{Nodes: []string{"bad"}} },
		"The run shrank": func(run *schemas.Run) {
			run.Exclusion = &schemas.Exclusion{Nodes: []string{"bad"}, ShrunkFrom: &schemas.Topology{}}
		},
		"Findings were ignored": func(run *schemas.Run) { run.Preflight[1].Ignored, run.Preflight[1].Nodes = true, []string{"gpu0002"} },
		"Speed was not judged":  func(run *schemas.Run) { run.Cases[0].Checks, run.Cases[1].Checks = nil, nil },
		"Data was not checked": func(run *schemas.Run) {
			for _, c := range run.Cases {
				for i := range c.Metrics.Rows {
					c.Metrics.Rows[i].Wrong = nil
				}
			}
		},
	} {
		for _, applies := range []bool{false, true} {
			// Neither a check that is ignored and found nothing, nor nodes that never answered, are cause for a notice.
			run := passedRun()
			run.Preflight[1].Ignored, run.Cluster.Nodes[1].BootID, run.Cluster.Nodes[2].BootID = true, "", ""
			if applies {
				change(run)
			}
			html, _, _ := strings.Cut(render(t, run, schemas.HTML), "</header>")
			markdown, _, _ := strings.Cut(render(t, run, schemas.Markdown), "\n## ")
			for i, top := range []string{html, markdown, readJUnit(t, run).Cases[0].Output, readCSV(t, run)[0]["run_notices"]} {
				if strings.Contains(strings.ToLower(top), strings.ToLower(notice)) != applies {
					t.Errorf("%s: the notice %q should be there: %v", schemas.HTML.Choices()[i], notice, applies)
				}
			}
		}
	}
}
