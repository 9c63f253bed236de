package main

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/artifacts"
	"muster/cmd/muster/internal/presence"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// longSoak goes on until it is stopped, and pauses so that it takes little of the processor.
var longSoak = spec{standIn: schemas.RCCL, script: "export STANDIN_DELAY_MS=5", run: "duration: 1h", out: "reports: [html]"}

// detach starts a run in the background, and returns its directory.
func (b *bed) detach(args ...string) string {
	b.Helper()
	o := b.muster(slices.Concat(args, b.cluster, []string{"--detach"})...).exits(0)
	dir := b.path(strings.TrimSuffix(o.stdout, "\n"))
	_, err := artifacts.Open(dir)
	o.expect(err == nil, "standard output is not the run's directory: %v", err)
	return dir
}

// summary parses what --output json has printed.
func (o *outcome) summary() (summary schemas.RunSummary) {
	o.Helper()
	err := conforms("summary", []byte(o.stdout))
	o.expect(err == nil, "the summary is invalid: %v", err)
	testbed.Must(o.TB, json.Unmarshal([]byte(o.stdout), &summary))
	return summary
}

func (b *bed) awaitBandwidth(dir string) (report *presence.Report) {
	testbed.Eventually(b, "a measurement", func() bool {
		report = presence.Look(dir).Report
		return report != nil && report.Progress.BusBW > 0
	})
	return report
}

func (b *bed) awaitNoProcess() {
	testbed.Eventually(b, "the end of all processes", func() bool { return len(testbed.Processes(b.tag)) == 0 })
}

func filesOf(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	testbed.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = testbed.Read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func TestADetachedRunIsShownAndStopped(t *testing.T) {
	b := parallelBed(t)
	config := b.config(longSoak)
	dir := b.detach("run", config)
	b.awaitBandwidth(dir)
	b.muster("status", "runs").exits(3).says("RUNNING", "Time left: at least", "Bus bandwidth", "Failures so far: 0")
	o := b.muster("status", dir, "--output", "json").exits(3)
	live := o.summary()
	o.expect(live.Verdict == schemas.RunRunning && live.Runner == schemas.RunnerAlive && live.Progress.SecondsLeft > 3000, "it is not running")
	o.expect(len(live.Nodes.Good) == 0 && len(live.Reasons) == 1, "a running run has no good node, and no fault")
	b.muster("run", config, "--resume", dir).exits(2).says("is running", "muster stop")

	b.muster("stop", "runs").exits(0).says("INTERRUPTED")
	files := filesOf(t, dir)
	if names := slices.Sorted(maps.Keys(files)); !slices.Equal(names, []string{"output.log", "report.html", "run.json"}) {
		t.Errorf("the directory has %q", names)
	}
	if output := files["output.log"]; !strings.HasPrefix(output, "Run directory: ") || !strings.Contains(output, "INTERRUPTED") {
		t.Errorf("the output is %q", output)
	}
	b.muster("stop", dir).exits(0).says("nothing to stop")
	b.muster("status", dir).exits(130)
	b.awaitNoProcess()
	if !maps.Equal(filesOf(t, dir), files) {
		t.Error("the directory has changed after the run had ended")
	}
}

func TestAKilledRunnerIsToldFromALivingOne(t *testing.T) {
	b := parallelBed(t)
	dir := b.detach("run", b.config(longSoak))
	report := b.awaitBandwidth(dir)
	testbed.Must(t, syscall.Kill(report.PID, syscall.SIGSTOP))
	b.muster("stop", dir, "--timeout", "200ms").exits(3).says("has not ended")
	testbed.Must(t, syscall.Kill(report.PID, syscall.SIGKILL))
	b.awaitNoProcess()

	// Another process now has the runner's id.
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	testbed.Must(t, bystander.Start())
	report.PID = bystander.Process.Pid
	testbed.Write(t, dir+"/runner.json", asJSON(report))
	files := filesOf(t, dir)
	b.muster("status", dir, "--wait").exits(3).says("KILLED", "--resume")
	b.muster("stop", dir).exits(0).says("nothing to stop", "was killed")
	testbed.Must(t, bystander.Process.Kill())
	if err := bystander.Wait(); !strings.Contains(err.Error(), "killed") {
		t.Errorf("the other process has ended with %v", err)
	}
	short := longSoak
	short.run = "duration: 100ms"
	b.run(short, "--resume", dir).exits(0)
	if !maps.Equal(filesOf(t, dir), files) {
		t.Error("the killed run's directory has changed")
	}
}

func TestDetachingRefusesBadInputAndReadsPipes(t *testing.T) {
	b := parallelBed(t)
	b.muster("run", b.config(spec{run: "iterations: 2.5"}), "--detach").exits(2).says("rccl.run.iterations")
	b.muster("run", b.config(spec{}), "--detach", "--output-dir", "/dev/null/runs").exits(3).says("cannot write run.json")
	b.muster("status", "runs").exits(2)

	p := b.prepare("preflight", "/dev/stdin", "--detach", "--output", "json")
	p.cmd.Stdin = strings.NewReader(testbed.Read(t, b.config(spec{})))
	dir := p.start().wait().exits(0).summary().Paths.Directory
	b.muster("status", dir, "--wait").exits(0).says("PASSED: `muster preflight`")

	dir = b.detach("perf", "all_reduce", "--backend", "host", "-b", "1K", "-e", "1K", "-g", "2", "--output-dir", "perf")
	b.muster("status", dir, "--wait").exits(0)
	if output := testbed.Read(t, dir+"/output.log"); !strings.Contains(output, "# Avg bus bandwidth") {
		t.Errorf("the output is %q", output)
	}
}

func TestADetachedRunAsksForThePassphraseAndOutlivesItsTerminal(t *testing.T) {
	b := parallelBed(t).overSSH(2)
	testbed.Command(t, "ssh-keygen", "-p", "-N", "open sesame", "-f", b.sshd.KeyFile)
	s := longSoak
	s.perNode = 1
	args := slices.Concat([]string{"run", b.config(s), "--detach"}, b.cluster)
	b.prepare(args...).onTerminal("Passphrase", "\x03").exits(130)

	p := b.prepare(args...)
	p.typeOnTerminal("Passphrase", "open sesame\n")
	o := p.wait().exits(0).says("continues in the background")
	o.expect(strings.Count(o.stdout, "Passphrase for") == 1, "want one prompt")
	dirs, err := artifacts.Find(b.path("runs"))
	testbed.Must(t, err)
	o.expect(len(dirs) == 1, "the interrupted start has left a run")
	b.awaitBandwidth(dirs[0])
	b.muster("stop", dirs[0]).exits(0).says("INTERRUPTED")
	b.awaitNoProcess()
}

func TestTheJSONSummarySortsTheNodes(t *testing.T) {
	b := parallelBed(t).overSSH(0).nodes("", "env: {BROKEN: 1}", "", "")
	s := spec{
		ranks: 6, perNode: 2, script: `[ -z "$BROKEN" ]`, out: "reports: [junit]",
		more: "stages: [{name: alone, scope: node}, {name: tool, kind: command, command: 'true', scope: node}]",
	}
	b.muster(append([]string{"run", b.config(s), "--hosts", "n1,n22"}, b.cluster...)...).exits(2).says("did you mean `n2`")
	o := b.run(s, "--output", "json", "--hosts", "n[1-2],127.0.0.4").exits(1)
	summary := o.summary()
	o.expect(asJSON(summary.Nodes) == `{"good":["n1","n4"],"bad":["n2"],"undecided":[],"not_tested":["n3"]}`, "the nodes are wrong")
	o.expect(summary.Verdict == schemas.RunFailed && len(summary.Reasons) > 0 && summary.Stages[0].UnitsPassed == 2, "the verdict is wrong")
	o.expect(summary.Paths.Reports[schemas.JUnit] == o.runDir+"/junit.xml" && summary.Paths.RunFile == o.runDir+"/run.json", "the paths are wrong")
	o.expect(strings.HasPrefix(o.stderr, "Run directory: "+o.runDir+"\n") && !strings.Contains(o.stderr, "passed alone/"), "the progress is wrong")
	o.says("failed alone/n2\n", "n2 failed the preflight", "failed tool/n2", "stage alone (1 of 2): failed, 2 of 3 units passed")
	later := b.muster("status", o.runDir, "--output", "json").exits(1)
	later.expect(later.stdout == o.stdout, "status differs from the run's own summary:\n%s", o.stdout)

	testbed.Write(t, o.runDir+"/run.json", strings.Replace(testbed.Read(t, o.runDir+"/run.json"), `"muster"`, `"other"`, 1))
	altered := b.muster("status", o.runDir, "--output", "json").exits(1)
	altered.expect(len(altered.summary().Nodes.Good) == 0, "an altered run vouches for a node")
}

func TestStatusSaysOnceWhyAStageCouldNotStart(t *testing.T) {
	b := parallelBed(t)
	run := b.run(spec{script: "exit 3", run: "collectives: [all_reduce, gather]", more: "stages: [{name: alone, scope: node}, {name: whole}]"}).exits(3)
	o := b.muster("status", run.runDir).exits(3).says("alone/localhost: the preflight failed", "whole/localhost: the preflight failed")
	o.expect(strings.Count(o.stdout, "exit status 3") == 2 && !strings.Contains(o.stdout, "c1_gather"), "want one line for each stage")
}
