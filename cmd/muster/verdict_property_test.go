package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"muster/artifacts"
	"muster/artifacts/report"
	"muster/schemas"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// inProcess runs a command line that starts no worker.
func inProcess(args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = execute(context.Background(), args, &out, &errs)
	return code, out.String(), errs.String()
}

// A history is an archived run, and what the test knows to be true of it without asking the code under test.
type history struct {
	*rapid.T
	recipe
	// sample has a name if the run is not made from the recipe.
	sample sample
	dir    string
	// file is the run.json as it is now. It and all its earlier copies are under dir/all.
	file      string
	status    schemas.RunStatus
	integrity schemas.Integrity
}

func TestEveryReaderGivesTheSameVerdictAndNoneAFalsePass(t *testing.T) {
	t.Parallel()
	template, err := artifacts.Read("../../artifacts/testdata/v1-ab.json")
	if err != nil {
		t.Fatal(err)
	}
	parent := t.TempDir()
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		h := &history{T: t, recipe: drawRecipe(t), integrity: schemas.IntegrityIntact}
		if rapid.IntRange(0, 2).Draw(t, "source") == 0 {
			h.sample = rapid.SampledFrom(samples()).Draw(t, "sample")
			h.recipe = h.sample.recipe()
			seen[h.sample.name]++
		}
		dir, err := os.MkdirTemp(parent, "")
		h.must(err)
		h.dir = dir
		h.begin(template)
		steps := map[string]func(){
			"edit": h.edit, "strip": h.strip, "backdate": h.stripAndBackdate, "copy": h.copy,
			"judge laxly": func() { h.judge("lax.yaml") }, "judge strictly": func() { h.judge("strict.yaml") },
		}
		names := []string{"judge laxly", "judge strictly", "copy", "edit", "strip", "backdate"}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "steps") {
			steps[name]()
		}
		h.checkReports()
		h.checkVerify()
		h.checkJudge()
		h.checkThresholds()
		h.checkCompare()
		seen[h.word()]++

		// Stripping is the edit that takes the least effort, so every run ends with it.
		h.strip()
		h.checkJudge()
	})
	for _, word := range []string{"passed", "failed", "inconclusive", "no verdict", "interrupted", "not finished", "altered"} {
		if seen[word] == 0 && !t.Failed() {
			t.Errorf("no run was %s: %v", word, seen)
		}
	}
	for _, sample := range samples() {
		if seen[sample.name] == 0 && !t.Failed() {
			t.Errorf("the sample %s was not drawn: %v", sample.name, seen)
		}
	}
}

func drawRecipe(t *rapid.T) recipe {
	kinds := []schemas.StageKind{schemas.KindCollective, schemas.KindAB, schemas.KindDiagnose, schemas.KindTransport, schemas.KindPreflight}
	r := recipe{kinds: rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 3).Draw(t, "kinds")}
	switch rapid.SampledFrom([]string{"without stages", "stages", "one stage", "last pending"}).Draw(t, "layout") {
	case "without stages":
		r.withoutStages = true
		r.kinds = r.kinds[:1]
	case "one stage":
		r.kinds = r.kinds[:1]
	case "last pending":
		r.lastPending = true
	}
	r.faultyStage = rapid.IntRange(0, len(r.kinds)-1).Draw(t, "faulty stage")
	possible := slices.DeleteFunc(stageFaults(), func(f stageFault) bool { return f.kinds != nil && !slices.Contains(f.kinds, r.kinds[r.faultyStage]) })
	r.fault = possible[rapid.IntRange(0, len(possible)-1).Draw(t, "fault")]
	r.ending = rapid.SampledFrom([]ending{endedItself, endedItself, endedItself, endedBySignal, endedByKill}).Draw(t, "ending")
	t.Logf("the fault is: %s", r.fault.name)
	return r
}

func (h *history) must(err error) {
	if err != nil {
		h.Fatal(err)
	}
}

func (h *history) path(names ...string) string {
	return filepath.Join(append([]string{h.dir}, names...)...)
}

func (h *history) read() string {
	text, err := os.ReadFile(h.file)
	h.must(err)
	return string(text)
}

func (h *history) write(path, text string) {
	h.must(os.MkdirAll(filepath.Dir(path), 0o777))
	h.must(os.WriteFile(path, []byte(text), 0o666))
}

// saveMade saves the run of the recipe, and an older, sound one of the same plan.
func (h *history) saveMade(template *schemas.Run) {
	save := func(r recipe, outputDir string, started time.Time) string {
		dir, err := artifacts.Create(h.path(outputDir), started)
		h.must(err)
		run := r.build(template, started)
		run.RunID = dir.RunID()
		h.must(dir.Save(run))
		return dir.RunFile()
	}
	started := time.Date(2026, 4, 3, 10, 15, 0, 0, time.UTC)
	h.file = save(h.recipe, "all", started)
	sound := recipe{kinds: h.kinds, withoutStages: h.withoutStages, fault: stageFaults()[0], ending: endedItself}
	save(sound, "older/sound", started.Add(-time.Hour))
}

func (h *history) begin(template *schemas.Run) {
	if h.sample.name == "" {
		h.saveMade(template)
	} else {
		h.saveSample()
	}
	h.write(h.path("lax.yaml"), "all_reduce: {bus_bw: {1M: 1}}")
	h.write(h.path("strict.yaml"), "all_reduce: {bus_bw: {1M: 1000}}")

	switch {
	case h.ending == endedBySignal:
		h.status = schemas.RunInterrupted
	case h.ending == endedByKill:
		h.status = schemas.RunRunning
	case h.lastPending && h.fault.status == schemas.RunPassed:
		h.status = schemas.RunInconclusive
	default:
		h.status = h.fault.status
	}
}

// edit turns every verdict into a pass. It leaves an unsealed run alone, where no reader could tell.
func (h *history) edit() {
	if h.integrity == schemas.IntegrityUnsealed {
		return
	}
	verdicts := regexp.MustCompile(`status": "\w+"`)
	text := verdicts.ReplaceAllString(h.read(), `status": "passed"`)
	h.write(h.file, strings.Replace(text, `"suite": "muster"`, `"suite": "mine"`, 1))
	h.integrity = schemas.IntegrityAltered
}

func withoutChecksum(text string) string {
	return regexp.MustCompile(`\n "checksum": ".*",`).ReplaceAllString(text, "")
}

func (h *history) strip() {
	h.write(h.file, withoutChecksum(h.read()))
	if h.integrity == schemas.IntegrityIntact {
		h.integrity = schemas.IntegrityAltered
	}
}

// stripAndBackdate passes the run off as one of release 0.1.0, which works only if that release could have written it.
func (h *history) stripAndBackdate() {
	if h.integrity != schemas.IntegrityIntact {
		return
	}
	h.write(h.file, strings.Replace(withoutChecksum(h.read()), `"version": "`+version, `"version": "0.1.0`, 1))
	h.integrity = schemas.IntegrityAltered
	if h.withoutStages && h.has(schemas.KindCollective, schemas.KindPreflight) && h.fault.name != "gate and suspect" {
		h.integrity = schemas.IntegrityUnsealed
	}
}

func (h *history) copy() {
	dir, err := os.MkdirTemp(h.path("all"), "copy")
	h.must(err)
	text := h.read()
	h.file = filepath.Join(dir, "run.json")
	h.write(h.file, text)
}

// judged gives the status that the run deserves under the limits.
func (h *history) judged(limits string) schemas.RunStatus {
	faultStays := h.fault.status != schemas.RunPassed && !h.fault.onlyGate
	switch {
	case limits == "strict.yaml" || h.integrity == schemas.IntegrityAltered:
		return schemas.RunFailed
	case faultStays && h.fault.status == schemas.RunFailed:
		return schemas.RunFailed
	case faultStays || h.lastPending || h.sample.excluded || h.ending != endedItself:
		return schemas.RunInconclusive
	default:
		return schemas.RunPassed
	}
}

func codeFor(status schemas.RunStatus) int {
	return map[schemas.RunStatus]int{schemas.RunPassed: 0, schemas.RunFailed: 1, schemas.RunInconclusive: 3}[status]
}

// judge goes on with the judged copy, if the run may have one.
func (h *history) judge(limits string) {
	if !h.has(schemas.KindCollective, schemas.KindAB) {
		return
	}
	args := []string{"judge", h.file, "--thresholds", h.path(limits), "--output-dir", h.path("all")}
	if h.integrity == schemas.IntegrityAltered {
		before := artifacts.List(h.path("all"))
		h.exits(3, args...)
		if after := artifacts.List(h.path("all")); len(after) != len(before) {
			h.Fatalf("an altered run got a copy: %q", after)
		}
		return
	}
	h.status = h.judged(limits)
	lines := strings.Split(strings.TrimSpace(h.exits(codeFor(h.status), args...)), "\n")
	h.file = lines[len(lines)-1]
}

func (h *history) exits(want int, args ...string) (stdout string) {
	h.Helper()
	code, stdout, stderr := inProcess(args...)
	if code != want {
		h.Fatalf("%q exits %d, want %d:\n%s%s", args, code, want, stdout, stderr)
	}
	return stdout
}

// word is what every report must say of the run.
func (h *history) word() string {
	onlyPreflights := !h.has(schemas.KindCollective, schemas.KindAB, schemas.KindDiagnose, schemas.KindTransport)
	switch {
	case h.integrity == schemas.IntegrityAltered:
		return "altered"
	case h.status == schemas.RunPassed && onlyPreflights:
		return "preflight only"
	case h.status == schemas.RunError:
		return "no verdict"
	case h.status == schemas.RunRunning:
		return "not finished"
	default:
		return string(h.status)
	}
}

func (h *history) checkReports() {
	// The run's directory sorts before that of the older run that passed.
	h.write(h.path("older", "later", "run.json"), h.read())
	render := func(format string) string { return h.exits(0, "report", h.path("older"), "--format", format) }
	h.says("Markdown", render("markdown"), `(?m)^\*\*\W* ([A-Z ]+)\.\*\*`)
	h.says("HTML", render("html"), `<title>([A-Za-z ]+) · `)

	records, err := csv.NewReader(strings.NewReader(render("csv"))).ReadAll()
	h.must(err)
	for _, record := range records[1:] {
		h.says("CSV", record[1], `(.+)`)
	}

	var junit struct {
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	h.must(xml.Unmarshal([]byte(render("junit")), &junit))
	green := junit.Failures+junit.Errors == 0
	if h.word() != "preflight only" && green != (h.word() == "passed") {
		h.Fatalf("JUnit has %+v for a run that is %s", junit, h.word())
	}

	run, err := artifacts.Read(h.file)
	h.must(err)
	var terminal strings.Builder
	h.must(report.WriteSummary(&terminal, run, report.SummaryOptions{Path: "END"}))
	h.says("the terminal", terminal.String(), `(?m)^([A-Z ]+): .*\nEND$`)
	h.must(os.RemoveAll(h.path("older", "later")))
}

func (h *history) says(reader, text, pattern string) {
	h.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil || strings.ToLower(match[1]) != h.word() {
		h.Fatalf("%s says %q, want %s, in:\n%.2000s", reader, match, h.word(), text)
	}
}

func (h *history) checkVerify() {
	codes := map[schemas.Integrity]int{schemas.IntegrityIntact: 0, schemas.IntegrityAltered: 1, schemas.IntegrityUnsealed: 3}
	text := h.exits(codes[h.integrity], "verify", h.file)
	if h.integrity == schemas.IntegrityIntact && !strings.Contains(text, "is intact: "+string(h.status)) {
		h.Fatalf("verify does not say %s:\n%s", h.status, text)
	}
}

func (h *history) checkJudge() {
	args := []string{"judge", h.file, "--thresholds", h.path("lax.yaml")}
	if !h.has(schemas.KindCollective, schemas.KindAB) {
		h.exits(2, args...)
		return
	}
	want := h.judged("lax.yaml")
	text := h.exits(codeFor(want), args...)
	if regexp.MustCompile(`(?m)^PASSED`).MatchString(text) != (want == schemas.RunPassed) {
		h.Fatalf("judge should say %s:\n%s", want, text)
	}
}

func (h *history) checkThresholds() {
	want := 2
	if h.has(schemas.KindCollective) && h.word() == "passed" {
		want = 0
	}
	limits := h.exits(want, "thresholds", h.file)
	if want == 0 {
		h.write(h.path("derived.yaml"), limits)
		h.exits(0, "judge", h.file, "--thresholds", h.path("derived.yaml"))
	}
}

func (h *history) checkCompare() {
	if !h.has(schemas.KindCollective) {
		h.exits(2, "compare", h.path("older"), h.file)
		return
	}
	// A case that only missed a gate was measured soundly.
	want := 3
	if h.judged("lax.yaml") == schemas.RunPassed {
		want = 0
	}
	if want == 0 && h.sample.slower {
		want = 1
	}
	h.exits(want, "compare", h.path("older"), h.file)

	var comparison schemas.Comparison
	h.must(json.Unmarshal([]byte(h.exits(want, "compare", h.path("older"), h.path("all"), "--format", "json")), &comparison))
	for _, key := range comparison.Total().Keys {
		if count := key.Candidate.Count; count > madeCycles || count != 0 && count < madeCycles && h.sample.name != "killed" {
			h.Fatalf("the run and its copies give %d samples, want %d", count, madeCycles)
		}
	}
}
