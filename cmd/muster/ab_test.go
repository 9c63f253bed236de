package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// The stand-in's calls take 10 or 80 ms, and only changes of that order count, so a busy machine cannot sway a verdict.
const (
	oneSize   = "end_size: 1K, warmups: 0, iterations: 1"
	blunt     = "repeats: 8, sensitivity: {small: {flag: 0.5, rule_out: 4}}"
	fastDelay = "10"
	slowDelay = "80"
)

func (b *bed) ab(s spec, section string, flags ...string) *process {
	s.run, s.more = cmp.Or(s.run, oneSize), "ab: {"+section+"}"
	return b.prepareRun("ab", b.config(s), flags...).start()
}

func (o *outcome) compared(want schemas.KeyVerdict) *outcome {
	o.Helper()
	keys := o.Comparison.Groups[0].Keys
	o.expect(len(keys) == 2 && keys[0].Verdict == want && keys[1].Verdict == want, "got %s, want %s", asJSON(keys), want)
	return o
}

func TestABTakesTurnsWithEachSidesOwnScriptAndFreshRanks(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	script := func(side string) string {
		return b.write(side+".sh", fmt.Sprintf("[ $NODE = 1 ] && echo %s $FLAVOUR $(umask) >> %q\numask 077\n", side, b.path("order")))
	}
	b.nodes("env: {NODE: 1}", "env: {NODE: 2}")
	o := b.ab(spec{ranks: 2, perNode: 1}, fmt.Sprintf("repeats: 3, baseline: {env_script: %q}, candidate: {env_script_local: %q, env: {FLAVOUR: new, NCCL_X: 1}}",
		script("old"), script("new"))).finish()
	o.exits(3).statuses(passed, passed).compared(schemas.Inconclusive).says("each side needs 6", "not pinned to a commit")

	var order []string
	for line := range strings.Lines(testbed.Read(t, b.path("order"))) {
		o.expect(!strings.Contains(line, "077"), "one side's umask reached the other")
		order = append(order, line[:strings.LastIndex(line, " ")])
	}
	// The preflight of each, and then A B, B A, A B.
	o.expect(slices.Equal(order, []string{"old", "new new", "old", "new new", "old", "new new"}), "the scripts ran as %q", order)
	o.expect(o.Cases[0].Side == schemas.Baseline && o.Cases[1].Side == schemas.Candidate && o.Cases[0].Key == o.Cases[1].Key, "got %s", asJSON(o.Cases))
	o.expect(o.Comparison.Candidate.Vars["NCCL_X"] == "1" && o.Comparison.Baseline.Vars["NCCL_X"] == "", "got %s", asJSON(o.Comparison))
	b.muster("compare", o.runDir, o.runDir).exits(2).says("holds both sides")
}

func TestABGivesEveryRepeatItsOwnProcesses(t *testing.T) {
	b := parallelBed(t)
	o := b.ab(spec{ranks: 1, standIn: schemas.NCCL}, "repeats: 3, baseline: {env: {STANDIN_CHATTY: A}}, candidate: {env: {STANDIN_CHATTY: B}}").finish()
	var order []string
	for line := range strings.Lines(testbed.Read(t, o.runDir+"/logs/localhost.log")) {
		if _, side, chatty := strings.Cut(line, "says "); chatty {
			order = append(order, strings.TrimSpace(side))
		}
	}
	o.expect(strings.Join(order, "") == "ABBAAB", "communicators were formed for %q", order)
	o.expect(!strings.Contains(o.stdout, "both sides loaded the same"), "the sides differ in a variable")
	b.ab(spec{ranks: 1, standIn: schemas.NCCL}, "repeats: 1").finish().says("both sides loaded the same library")
}

func TestABNeverPassesABrokenCandidate(t *testing.T) {
	b := parallelBed(t)
	o := b.ab(spec{}, fmt.Sprintf("candidate: {env_script: %q}", b.write("broken.sh", "false"))).finish()
	o.exits(3).statuses(skipped, skipped).says("the candidate's preflight failed", "broken.sh")

	o = b.ab(spec{standIn: schemas.RCCL}, "repeats: 2, candidate: {env: {STANDIN_FAULT: crash@init@1}}").finish()
	o.exits(1).statuses(passed, failed)
	o.expect(o.Comparison.Status == schemas.RunInconclusive && len(o.Cases[0].Metrics.Rows) == 4, "got %s", asJSON(o.Run))
}

func TestABRefusesSidesThatWouldNotDiffer(t *testing.T) {
	b := parallelBed(t)
	for _, c := range []struct {
		spec
		want string
	}{
		{spec{}, "has no `ab` section"},
		{spec{more: "ab: {candidate: {env: {A: '{build}/x'}}}"}, "config.yaml:7: rccl.ab.candidate.env.A: has {build}, but nothing is built"},
		{spec{more: "ab: {candidate: {env: {A: 1}}}", matrix: "kind: cartesian, dimensions: {env.A: [1, 2]}"}, "the matrix sets A too"},
		{spec{more: "ab: {git: {repository: ., library: ../x}}"}, "git.build: is required"},
		{spec{more: "ab: {git: {repository: ., library: ../x}}"}, "must lie inside the work tree"},
		{spec{more: "ab: {baseline_sha: main}"}, "is not a commit id"},
		{spec{more: "ab: {sensitivity: {large: {flag: 0.2}}}"}, "raise rule_out too"},
	} {
		b.muster("ab", b.config(c.spec)).exits(2).says(c.want)
	}
	config := b.config(spec{more: "ab: {candidate: {env_script: /new.sh}}"})
	b.muster("ab", config, "--base", "main").exits(2).says("add `git`")
	b.muster("ab", config, "--baseline-sha", "").exits(2).says("--baseline-sha is empty")
	b.muster("ab", config, "--cluster", b.write("own.yaml", "cluster: {nodes: [{host: 127.0.0.1, env_script: /own.sh}]}")).exits(2).says("has its own")
}

// A project is a git repository in which main has gained a slowdown since the branch "change" left it.
type project struct {
	*bed
	branchPoint, tip string
}

func newProject(t *testing.T) *project {
	testbed.Program(t, "git")
	p := &project{bed: parallelBed(t)}
	testbed.Must(t, os.Mkdir(p.path("repo"), 0o755))
	p.git("init", "-b", "main")
	p.branchPoint = p.commit("delay", fastDelay)
	p.git("branch", "change")
	p.tip = p.commit("delay", slowDelay)
	p.git("checkout", "change")
	p.commit("README", "harmless")
	return p
}

func (p *project) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = p.path("repo"), p.env
	output, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("git %q: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (p *project) commit(file, text string) string {
	p.write("repo/"+file, text)
	p.git("add", file)
	p.git("commit", "-m", file)
	return p.git("rev-parse", "HEAD")
}

// gate runs ab with further keys for its section and for git.
func (p *project) gate(section, git string, flags ...string) *process {
	build := fmt.Sprintf(`echo $MUSTER_COMMIT >> %s; mkdir out; cp -a %s/* delay out`, p.path("builds"), standIn(p, schemas.NCCL))
	s := spec{ranks: 1, standIn: schemas.NCCL, script: `export STANDIN_DELAY_MS=$(cat "$MUSTER_BUILD_DIR/out/delay")
# The stand-in is its own driver, which must be the same copy.
if [ -n "$MUSTER_NCCL_LIBRARY" ]; then export LD_LIBRARY_PATH=$MUSTER_BUILD_DIR/out; fi`}
	return p.ab(s, fmt.Sprintf("<<: {%s}, git: {<<: {repository: repo, cache_dir: 'the cache', build: %q, library: out/libnccl.so.2}, %s}, %s", blunt, build, git, section), flags...)
}

func TestABHoldsAChangeAgainstItsMergeBase(t *testing.T) {
	p := newProject(t)
	head := p.git("rev-parse", "HEAD")
	o := p.gate("require_baseline_sha: true", "base: main").finish().exits(0).compared(schemas.Unchanged)
	for commit, side := range map[string]schemas.ComparedSide{p.branchPoint: o.Comparison.Baseline, head: o.Comparison.Candidate} {
		o.expect(side.Commit == commit && len(side.Libraries) == 1 && strings.Contains(side.Libraries[0].Path, commit), "got %s, want %s", asJSON(side), commit)
	}
	o.expect(len(o.Comparison.Warnings) == 0, "got %q", o.Comparison.Warnings)

	// Against the tip, the same change takes the credit for main's slowdown.
	p.gate("", "", "--baseline-sha", p.tip[:10]).finish().exits(0).compared(schemas.Improvement)

	// And a slowdown of its own, which the tip would hide, is found.
	slow := p.commit("delay", slowDelay)
	p.gate("", "", "--base", "main", "--head", "change").finish().exits(1).compared(schemas.Regression).says("FAILED: 2 keys, 2 regressions")

	built := strings.Fields(testbed.Read(t, p.path("builds")))
	o.expect(slices.Equal(built, []string{p.branchPoint, head, p.tip, slow}), "each commit should be built once, but these were: %q", built)
	o.expect(p.git("status", "--porcelain") == "", "the user's own work tree was touched")
}

func TestABSaysWhenTheBaselineCannotBePinned(t *testing.T) {
	p := newProject(t)
	p.git("checkout", "--orphan", "unrelated")
	p.commit("delay", "0")
	p.gate("require_baseline_sha: true", "base: main").finish().exits(3).statuses(skipped, skipped).says("no commit in common", "require_baseline_sha")
	p.gate("require_baseline_sha: true", "base: --output=x").finish().exits(3).says(`has no commit "--output=x"`)
	p.gate("", "", "--baseline-sha", "0123456789").finish().exits(3).says(`has no commit "0123456789"`)
	p.ab(spec{}, "require_baseline_sha: true").finish().exits(3).says("not pinned")

	p.write("repo/delay", "1")
	o := p.gate("repeats: 1", "base: main").finish().exits(3).statuses(passed, passed)
	warnings := strings.Join(o.Comparison.Warnings, "\n")
	o.expect(strings.Contains(warnings, "the tip of main is the baseline instead") && strings.Contains(warnings, "not committed"), "got %s", warnings)
}

func TestABNoticesBuildsThatWereNotLoaded(t *testing.T) {
	p := newProject(t)
	p.gate("", "base: main, library: ''").finish().exits(3).compared(schemas.Unchanged).says("the builds were not what ran")
}

func TestABLeavesNothingOfABuild(t *testing.T) {
	p := newProject(t)
	p.gate("", "base: main, build: 'sleep 600 & echo no compiler; false; true'").finish().exits(3).says("cannot build the baseline", "no compiler")
	p.gate("", "base: main, build: 'true'").finish().exits(3).says("left no out/libnccl.so.2")
	p.gate("", "base: main, build: 'sleep 600', timeout: 2s").finish().exits(3).says("ab.git.timeout")

	for signal, want := range map[syscall.Signal]schemas.RunStatus{syscall.SIGINT: schemas.RunInterrupted, syscall.SIGKILL: schemas.RunRunning} {
		running := p.gate("", fmt.Sprintf("base: main, build: 'sleep 600 & touch %s; wait'", p.path("reached")))
		p.awaitFault()
		testbed.Must(t, running.cmd.Process.Signal(signal))
		o := running.finish()
		o.expect(o.Summary.OverallStatus == want, "got %s after %v", o.Summary.OverallStatus, signal)
		p.resume()
	}
}
