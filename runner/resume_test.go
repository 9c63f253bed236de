package runner

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/simulate"
	"muster/runner/internal/wire"
	"muster/runner/verdict"
	"muster/schemas"
)

// A workLog counts the cycles that each node has run.
type workLog struct {
	mutex  sync.Mutex
	cycles map[string]int
}

func (w *workLog) onCall(call simulate.Call) simulate.Fault {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.cycles == nil {
		w.cycles = map[string]int{}
	}
	if call.Verb == wire.Run {
		w.cycles[call.Node]++
	}
	return simulate.NoFault
}

func historyOf(view schemas.StageView) (texts []string) {
	for _, old := range view.Attempts {
		texts = append(texts, fmt.Sprintf("%s %s in %d: %s", strings.Join(old.Unit.Nodes, "+"), old.Unit.Status, old.Unit.Attempt, old.Reason))
	}
	return texts
}

func TestAResumeRedoesOnlyWhatARepairAffects(t *testing.T) {
	setup := loadPlan(t, "'n[1-7]'", "all", "{name: alone, scope: node, on_failure: exclude}", "{name: pairs, scope: pair}", "{name: whole}")
	first := attempt{setup: setup, nodes: map[string]simulate.Node{"n2": crashing, "n5": dead, "n7": slow}}.run(t)
	second := attempt{setup: setup, resume: first, note: "n2 and n5 mended", nodes: map[string]simulate.Node{"n7": slow}}.run(t)
	equal(t, "the second attempt", second.Summary.OverallStatus, schemas.RunFailed)

	var work workLog
	third := attempt{setup: setup, resume: second, note: "new cable", onCall: work.onCall}.run(t)
	equal(t, "the third attempt", third.Summary.OverallStatus, schemas.RunPassed)
	equal(t, "the cycles", work.cycles, map[string]int{"n1": 2, "n2": 1, "n3": 1, "n4": 1, "n5": 1, "n6": 1, "n7": 3})
	equal(t, "the notes", []string{third.Attempts[0].Note, third.Attempts[1].Note, third.Note}, []string{"", "n2 and n5 mended", "new cable"})

	var tries []int
	for _, unit := range third.Stages[0].Units {
		tries = append(tries, unit.Attempt)
	}
	equal(t, "the attempt in which each node passed", tries, []int{1, 2, 1, 1, 2, 1, 3})
	equal(t, "the history", historyOf(stageOf(t, third, "alone")), []string{
		"n2 failed in 1: it had not passed", "n5 failed in 1: it had not passed", "n7 failed in 1: it had not passed", "n7 failed in 2: it had not passed",
	})
	equal(t, "the pairs", unitsOf(stageOf(t, third, "pairs")), "n1+n3 passed, n4+n6 passed, n2+n5 passed, n7+n1 passed")
	equal(t, "the whole's history", historyOf(stageOf(t, third, "whole")), []string{
		"n1+n3+n4+n6 passed in 1: the stage now tests other nodes together", "n1+n2+n3+n4+n5+n6 passed in 2: the stage now tests other nodes together",
	})
}

func TestAChangedNodeIsTestedAgain(t *testing.T) {
	setup := loadPlan(t, "'n[1-3]'", "all", "{name: alone, scope: node}")
	first := attempt{setup: setup}.run(t)
	for want, changed := range map[string]simulate.Node{
		"n2 passed in 1: n2 has changed: its GPUs":                             {GPUSerial: "new"},
		"n2 passed in 1: n2 has changed: its kernel, image, driver or library": {Kernel: "6.9.0"},
		"n2 passed in 1: n2 did not pass the preflight":                        dead,
	} {
		var work workLog
		run := attempt{setup: setup, resume: first, nodes: map[string]simulate.Node{"n2": changed}, onCall: work.onCall}.run(t)
		equal(t, "the history", historyOf(run.StageViews()[0]), []string{want})
		equal(t, "the other nodes' cycles", work.cycles["n1"]+work.cycles["n3"], 0)
		equal(t, "a pass", run.Summary.OverallStatus == schemas.RunPassed, changed.LaunchError == nil)
	}
	withVariable := loadPlan(t, "n1, {host: n2, env: {NCCL_X: 1}}, n3", "all", "{name: alone, scope: node}")
	equal(t, "another variable", historyOf(attempt{setup: withVariable, resume: first}.run(t).StageViews()[0]),
		[]string{"n2 passed in 1: n2 has changed: its env script or variables"})
}

func TestChangedSettingsAreRunAgain(t *testing.T) {
	first := attempt{setup: loadPlan(t, "'n[1-2]'", "all", "{name: a}", "{name: b}")}.run(t)
	stricter := loadPlan(t, "'n[1-2]'", "all", "{name: a, on_failure: continue, run: {timeouts: {init: 5m}}}",
		"{name: b, validation: {profile: thresholds, thresholds: {all_reduce: {latency_us: {1M: 1}}}}}")
	run := attempt{setup: stricter, resume: first}.run(t)
	equal(t, "the stages", stagesOf(run), "a passed, b failed")
	equal(t, "a's history", historyOf(stageOf(t, run, "a")), nil)
	equal(t, "b's history", historyOf(stageOf(t, run, "b")), []string{"n1+n2 passed in 1: the stage's settings have changed"})
}

func TestASoakGoesOnTowardsItsDuration(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: soak, run: {duration: 100s, collectives: [all_reduce, gather]}}")
	run := attempt{setup: setup, killAt: 30*time.Second + 700*time.Millisecond}.run(t)
	run = attempt{setup: setup, resume: run, interruptAt: 20*time.Second + time.Millisecond}.run(t)
	var work workLog
	run = attempt{setup: setup, resume: run, onCall: work.onCall}.run(t)

	unit := run.Stages[0].Units[0]
	equal(t, "the run", run.Summary.OverallStatus, schemas.RunPassed)
	equal(t, "the pieces", unit.Pieces, 3)
	equal(t, "the last piece's cycles", work.cycles["n1"], 50)
	equal(t, "the time", time.Duration(unit.Duration).Round(time.Second), 100*time.Second)
	soak := run.Cases[0].Metrics.Soak
	equal(t, "the cycles", soak.Cycles+run.Cases[1].Metrics.Soak.Cycles, 100)
	equal(t, "the points", len(soak.Series), soak.Cycles)
	if spread := soak.Sizes[0].TimeUS; spread.Median <= spread.Min || spread.Median >= spread.Max || soak.Histograms != nil {
		t.Errorf("the spread is %+v", soak.Sizes[0])
	}
}

func TestASoakThatHasFailedStartsAgain(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: soak, run: {duration: 100s}}")
	failed := attempt{setup: setup, onCall: firstRunOf("n1", "n2"), killAt: 90 * time.Second}.run(t)
	var work workLog
	run := attempt{setup: setup, resume: failed, onCall: work.onCall}.run(t)
	equal(t, "the cycles", work.cycles["n1"], 100)
	equal(t, "the history", historyOf(run.StageViews()[0]), []string{"n1+n2 failed in 1: it had not passed"})
}

func TestResultsThatAreNotConfirmedCannotPassAndAreNotLost(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: a}", "{name: b}")
	passed := attempt{setup: setup}.run(t)
	partly := attempt{setup: setup, resume: passed, flags: config.Flags{Only: []string{"a"}}}.run(t)
	equal(t, "with --stage", stagesOf(partly), "a passed, b skipped")
	equal(t, "its verdict", partly.Summary.OverallStatus, schemas.RunInconclusive)

	unreachable := attempt{setup: setup, resume: partly, nodes: map[string]simulate.Node{"n2": dead}}.run(t)
	equal(t, "with a dead node", unreachable.Summary.OverallStatus, schemas.RunError)

	var work workLog
	run := attempt{setup: setup, resume: unreachable, onCall: work.onCall}.run(t)
	equal(t, "at last", run.Summary.OverallStatus, schemas.RunPassed)
	equal(t, "the cycles", len(work.cycles), 0)
	equal(t, "the history", historyOf(stageOf(t, run, "b")), []string{"n1+n2 error in 3: the stage could not run"})
}

func TestRunsThatCannotBeResumed(t *testing.T) {
	setup := loadPlan(t, "'n[1-2]'", "all", "{name: a}", "{name: b}")
	plan, err := setup.Plan(config.Flags{})
	noError(t, err)
	for want, change := range map[string]func(*schemas.Run){
		"cannot be trusted":          func(run *schemas.Run) { run.Integrity = schemas.IntegrityAltered },
		"does not have the checksum": func(run *schemas.Run) { run.Integrity = schemas.IntegrityUnsealed },
		"`muster judge` made":        func(run *schemas.Run) { run.Rejudged = &schemas.Rejudged{} },
		"imported":                   func(run *schemas.Run) { run.Imported = &schemas.Import{} },
		"that the config lacks":      func(run *schemas.Run) { run.Stages[1].Name = "c" },
	} {
		run := attempt{setup: setup}.run(t)
		change(run)
		_, err := Resumable(artifacts.Archive{Run: run}, plan)
		contains(t, "the refusal", fmt.Sprint(err), want)
	}
}

var (
	schedules    = flag.Int("resume.schedules", 60, "how many schedules of kills and resumes to try")
	scheduleSeed = flag.Uint64("resume.seed", 1, "the seed of the first schedule")
)

// outcomeOf words all that a run says of its stages and nodes.
func outcomeOf(run *schemas.Run) string {
	var text strings.Builder
	text.WriteString(string(run.Summary.OverallStatus) + ": " + stagesOf(run))
	for _, view := range run.StageViews() {
		fmt.Fprintf(&text, "; %s %v", view.Name, verdict.Nodes(view))
	}
	return text.String()
}

func TestKillsAndResumesChangeNoVerdict(t *testing.T) {
	setup := loadPlan(t, "'n[1-5]'", "all", "{name: alone, scope: node, on_failure: exclude, run: {collectives: [all_reduce, gather]}}",
		"{name: pairs, scope: pair, run: {cycles: 2}}", "{name: soak, run: {duration: 4s}}")
	const length = 14 * time.Second // This is a little more than a healthy run takes.
	clusters := []map[string]simulate.Node{{}, {"n2": slow}, {"n1": crashing, "n4": dead}, {"n5": faulty(wire.Run, simulate.WrongData)}}
	var undisturbed []string
	for _, nodes := range clusters {
		undisturbed = append(undisturbed, outcomeOf(attempt{setup: setup, nodes: nodes}.run(t)))
	}

	for seed := *scheduleSeed; seed < *scheduleSeed+uint64(*schedules) && !t.Failed(); seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		which := random.IntN(len(clusters))
		var last *schemas.Run
		for left := 1 + random.IntN(3); left >= 0; left-- {
			next := attempt{setup: setup, nodes: clusters[which], resume: last}
			switch moment := 1 + time.Duration(random.Int64N(int64(length))); {
			case left == 0:
			case random.IntN(4) == 0:
				next.interruptAt = moment
			default:
				next.killAt = moment
			}
			run := next.run(t)
			if last != nil {
				checkNothingIsLost(t, last, run)
			}
			last = run
		}
		equal(t, "the outcome", outcomeOf(last), undisturbed[which])
		checkNothingCountsTwice(t, last)
		if t.Failed() {
			t.Logf("the seed is %d", seed)
		}
	}
}

// checkNothingIsLost wants every case that had ended to be there still, exactly once. If it
// was planned and had passed in a unit without a failure, it must count and not be history.
func checkNothingIsLost(t *testing.T, before, after *schemas.Run) {
	t.Helper()
	for i, view := range before.StageViews() {
		now := after.StageViews()[i]
		if len(now.Attempts) < len(view.Attempts) || !reflect.DeepEqual(append(now.Attempts[:0:0], now.Attempts[:len(view.Attempts)]...), append(now.Attempts[:0:0], view.Attempts...)) {
			t.Fatalf("the history of %s was rewritten", view.Name)
		}
		var replaced []schemas.Case
		for _, old := range now.Attempts[len(view.Attempts):] {
			replaced = append(replaced, old.Cases...)
		}
		for _, c := range view.Cases {
			same := func(other schemas.Case) bool { return reflect.DeepEqual(c, other) }
			kept := slices.ContainsFunc(now.Cases, same)
			inHistory := slices.ContainsFunc(replaced, same)
			unit := view.Units[slices.IndexFunc(view.Units, func(unit schemas.Unit) bool { return slices.Equal(unit.Nodes, c.Nodes) })]
			failed := slices.ContainsFunc(view.Cases, func(other schemas.Case) bool {
				return other.Status == schemas.CaseFailed && slices.Equal(other.Nodes, c.Nodes)
			})
			switch {
			case c.Progress != schemas.ProgressComplete:
			case !kept && !inHistory:
				t.Errorf("%s is lost", c.CaseID)
			case !failed && unit.RetestOf == "" && (!kept || inHistory):
				t.Errorf("%s had passed, and was run again: %q", c.CaseID, historyOf(now))
			}
		}
	}
}

func checkNothingCountsTwice(t *testing.T, run *schemas.Run) {
	t.Helper()
	seen := map[string]bool{}
	for _, c := range run.Cases {
		equal(t, "a second "+c.CaseID, seen[c.CaseID], false)
		seen[c.CaseID] = true
		switch {
		case c.Status != schemas.CasePassed:
		case c.Metrics.Soak == nil:
			equal(t, "the rows of "+c.CaseID, len(c.Metrics.Rows), 2*c.Resolved.Cycles)
		default:
			// An interrupted cycle adds some time, and may add its rows, so each piece may move the count by one.
			unit := stageOf(t, run, c.Stage).Units[0]
			if cycles := c.Metrics.Soak.Cycles; unit.Duration < c.Resolved.Duration || cycles > 4+unit.Pieces || cycles < 4-unit.Pieces {
				t.Errorf("the soak has %d cycles in %v and %d pieces", cycles, unit.Duration, unit.Pieces)
			}
		}
	}
}
