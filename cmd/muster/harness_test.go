package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"muster/artifacts"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// The tests in this folder run the real binary, as a user would.
var binary, buildDir string

var slow = flag.Bool("slow", false, "also run the tests whose names start with TestSlow")

func TestMain(m *testing.M) {
	// Most tests wait for much of their time, so more of them run at once than there are
	// cores. A -parallel on the command line is parsed later, and overrides this.
	const minParallel = 6
	_ = flag.Set("test.parallel", fmt.Sprint(max(minParallel, runtime.GOMAXPROCS(0))))

	// The tests read thousands of run.json, and would spend a third of their own time collecting the garbage.
	debug.SetGCPercent(400)

	// Under nohup, muster would inherit an ignored SIGHUP, and rightly go on. A signal that is caught is not inherited.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}

	code := 1
	if err := prepareBinary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(buildDir)
	os.Exit(code)
}

func prepareBinary() error {
	var err error
	buildDir, err = os.MkdirTemp("", "muster-test-")
	// A machine without Go, such as a GPU node, is given a binary. So is a run under the race detector.
	binary = os.Getenv("MUSTER_TEST_BINARY")
	if err != nil || binary != "" {
		return err
	}
	binary = filepath.Join(buildDir, "muster")
	build := exec.Command("../../.ci/build", binary)
	build.Stderr = os.Stderr
	return build.Run()
}

// slowTest skips a test unless -slow is given. CI finds such tests by their names.
func slowTest(t *testing.T) {
	t.Helper()
	if !strings.HasPrefix(t.Name(), "TestSlow") {
		t.Fatal("the name of a slow test must start with TestSlow")
	}
	if !*slow {
		t.Skip("needs -slow")
	}
}

// A bed is one test's directory, nodes and environment.
type bed struct {
	testing.TB
	dir string
	// tag is in the environment of every process that the test causes.
	tag string
	env []string
	// wrapper goes before the binary on the command line.
	wrapper []string
	sshd    *testbed.SSHD
	// cluster holds the flags that name the nodes.
	cluster []string
}

func newBed(t testing.TB) *bed {
	b := &bed{TB: t, dir: t.TempDir(), tag: "MUSTER_TEST_TAG=" + rand.Text()}
	b.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.dir, "TMPDIR=" + b.dir, b.tag}
	// Many tests use this machine at once, and must not warn of each other.
	b.env = append(b.env, "MUSTER_TENANT="+rand.Text())
	b.env = append(b.env, testbed.RaceSettings()...)
	t.Cleanup(func() {
		for pid := range testbed.Processes(b.tag) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return b
}

func parallelBed(t *testing.T) *bed {
	t.Parallel()
	return newBed(t)
}

func (b *bed) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bed) write(name, text string) string { return testbed.Write(b, b.path(name), text) }

// overSSH starts a server, and makes the runs use that many nodes, n1 and so on.
// The nodes have the binary already, since an upload costs more than most tests do.
func (b *bed) overSSH(nodes int, sshdOptions ...string) *bed {
	b.sshd = testbed.NewSSHD(b, b.tag, sshdOptions...).Start(b)
	b.fillCache()
	return b.nodes(make([]string, nodes)...)
}

// cachedBinary is the program that a node is sent, under the name that it has there.
var cachedBinary = sync.OnceValues(func() (string, error) {
	content, err := testbed.ProgramForNodes(binary)
	if err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, fmt.Sprintf("muster-%.8x", sha256.Sum256(content)))
	// A child that is forked meanwhile would inherit the open file, and keep it from being executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return path, os.WriteFile(path, content, 0o700)
})

func (b *bed) fillCache() {
	source, err := cachedBinary()
	testbed.Must(b, err)
	dir := b.sshd.Home + "/.cache/muster"
	testbed.Must(b, os.MkdirAll(dir, 0o700))
	testbed.Must(b, os.Link(source, filepath.Join(dir, filepath.Base(source))))
}

// withEmptyCache makes the next run upload the binary. A test that changes the
// cached file must call it first, since all tests share the one from overSSH.
func (b *bed) withEmptyCache() *bed {
	testbed.Must(b, os.RemoveAll(b.sshd.Home+"/.cache"))
	return b
}

// networkBed has its nodes in network namespaces.
func networkBed(t testing.TB, nodes int, sshdOptions ...string) (*bed, *testbed.Network) {
	b := newBed(t)
	b.sshd = testbed.NewSSHD(t, b.tag, sshdOptions...)
	b.fillCache()
	network := testbed.NewNetwork(t, b.sshd, nodes)
	b.wrapper = network.InHub(t)
	var keys []string
	for _, host := range network.Hosts {
		keys = append(keys, "host: "+host)
	}
	return b.nodes(keys...), network
}

// nodes writes a cluster file with further keys for each node, such as "env: {A: b}".
func (b *bed) nodes(keys ...string) *bed {
	var list []string
	for i, more := range keys {
		if !strings.Contains(more, "host:") {
			more = fmt.Sprintf("host: 127.0.0.%d, %s", i%testbed.Addresses+1, more)
		}
		list = append(list, fmt.Sprintf("{name: n%d, %s}", i+1, more))
	}
	return b.clusterFile(fmt.Sprintf("config_file: /dev/null, port: %d, key_file: %q, known_hosts: %q", b.sshd.Port, b.sshd.KeyFile, b.sshd.KnownHosts), list...)
}

func (b *bed) clusterFile(ssh string, nodes ...string) *bed {
	text := fmt.Sprintf("cluster:\n  ssh: {%s}\n  allow_shared_nodes: true\n  nodes: [%s]\n", ssh, strings.Join(nodes, ", "))
	b.cluster = []string{"--cluster", b.write("cluster.yaml", text)}
	return b
}

// A spec is a small config. Its texts are the insides of YAML flow mappings, and override the defaults.
type spec struct {
	ranks, perNode                       int
	run, matrix, validation, checks, out string
	// more holds further sections of the config, such as "ab: {repeats: 4}".
	more string
	// script is the text of an env script, and standIn a backend to put the stand-in library behind.
	script  string
	standIn schemas.Backend
}

func (b *bed) config(s spec) string {
	defaults := fmt.Sprintf("backend: %s, num_ranks: %d, ranks_per_node: %d, collectives: [all_reduce], start_size: 1K, end_size: 4K, warmups: 1, iterations: 2",
		cmp.Or(s.standIn, schemas.Host), cmp.Or(s.ranks, 2), cmp.Or(s.perNode, s.ranks, 2))
	if s.standIn != "" {
		s.script = fmt.Sprintf("export LD_LIBRARY_PATH=%q STANDIN_DIR=%q\n%s", standIn(b, s.standIn), b.dir, s.script)
	}
	if s.script != "" {
		defaults += fmt.Sprintf(", env_script_local: %q", b.write("env.sh", s.script))
	}
	// What this machine's own firewall and kernel do is not under test.
	return b.write("config.yaml", fmt.Sprintf(`rccl:
  run: {<<: {%s}, %s}
  matrix: {%s}
  validation: {<<: {profile: smoke}, %s}
  checks: {<<: {ignore: [firewall, kernel_log, rdma_ports, rdma_counters]}, %s}
  artifacts: {output_dir: runs, %s}
  %s
`, defaults, s.run, s.matrix, s.validation, s.checks, s.out, s.more))
}

var standIns sync.Map // of functions that build each once

// standIn returns a directory with the stand-in under a vendor's file names.
func standIn(t testing.TB, backend schemas.Backend) string {
	compiler := testbed.Program(t, "cc")
	dir := filepath.Join(buildDir, string(backend))
	build, _ := standIns.LoadOrStore(backend, sync.OnceValue(func() error {
		sources, _ := filepath.Glob("testdata/standin/*.c")
		args := append(sources, "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-I../../runner/internal/node/backend/ccl", "-lm", "-lpthread")
		err := os.Mkdir(dir, 0o755)
		if backend == schemas.NCCL {
			args = append(args, "-DNVIDIA", "-o", dir+"/libnccl.so.2")
			err = errors.Join(err, os.Symlink("libnccl.so.2", dir+"/libcuda.so.1"))
		} else {
			args = append(args, "-o", dir+"/librccl.so.1")
		}
		if output, buildErr := exec.Command(compiler, args...).CombinedOutput(); buildErr != nil {
			return fmt.Errorf("%w: %s", buildErr, output)
		}
		return err
	}))
	testbed.Must(t, build.(func() error)())
	return dir
}

// A process is muster running.
type process struct {
	*bed
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	outputDir      string
	// hung ends when the process has taken so long that it is killed.
	hung context.Context
}

var hangLimit = 3 * time.Minute

func (b *bed) prepare(args ...string) *process {
	p := &process{bed: b}
	var cancel context.CancelFunc
	p.hung, cancel = context.WithTimeout(context.Background(), hangLimit)
	b.Cleanup(cancel)
	line := slices.Concat(b.wrapper, []string{binary}, args)
	p.cmd = exec.CommandContext(p.hung, line[0], line[1:]...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = b.dir, b.env, &p.stdout, &p.stderr
	return p
}

// prepareRun readies a command that ends with a run.json.
func (b *bed) prepareRun(command, config string, flags ...string) *process {
	outputDir := b.path("runs-" + rand.Text()[:6])
	p := b.prepare(slices.Concat([]string{command, config, "--output-dir", outputDir}, b.cluster, flags)...)
	p.outputDir = outputDir
	return p
}

func (p *process) start() *process {
	testbed.Must(p, p.cmd.Start())
	return p
}

func (b *bed) start(s spec, flags ...string) *process {
	return b.prepareRun("run", b.config(s), flags...).start()
}

// run runs a config to its end, which must leave a valid run.json and no process.
func (b *bed) run(s spec, flags ...string) *outcome {
	b.Helper()
	return b.start(s, flags...).finish()
}

// muster runs a command that touches no node.
func (b *bed) muster(args ...string) *outcome { return b.prepare(args...).start().wait() }

// An outcome is what a user sees.
type outcome struct {
	*bed
	code           int
	stdout, stderr string
	ended          time.Time
	*schemas.Run
	runDir string
}

func (p *process) wait() *outcome {
	p.Helper()
	_ = p.cmd.Wait() // the exit code tells
	o := &outcome{bed: p.bed, code: p.cmd.ProcessState.ExitCode(), stdout: p.stdout.String(), stderr: p.stderr.String(), ended: time.Now()}
	if p.hung.Err() != nil {
		o.fatalf("muster hung")
	}
	if p.outputDir != "" {
		if o.Run, o.runDir = p.archived(); o.Run == nil {
			o.fatalf("there is no run.json")
		}
	}
	return o
}

func (p *process) finish() *outcome {
	p.Helper()
	o := p.wait()
	// A worker ends just after its last word, and one that is cut off after the heartbeat timeout.
	left := testbed.Processes(p.tag)
	for patience := time.Now().Add(30 * time.Second); len(left) > 0; left = testbed.Processes(p.tag) {
		if time.Now().After(patience) {
			o.fatalf("processes are left: %v", left)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return o
}

// archived returns the run.json as it is now, if there is one. It must be valid.
func (p *process) archived() (*schemas.Run, string) {
	p.Helper()
	files, _ := filepath.Glob(p.outputDir + "/*/run.json")
	if len(files) != 1 {
		return nil, ""
	}
	run, problems, err := artifacts.Verify(files[0])
	if testbed.Must(p, err); len(problems) > 0 || run.Checksum == "" {
		p.Fatalf("%s is invalid: %q", files[0], problems)
	}
	return run, filepath.Dir(files[0])
}

var compiledSchemas sync.Map

func conforms(name string, document []byte) error {
	compile, _ := compiledSchemas.LoadOrStore(name, sync.OnceValues(func() (*jsonschema.Schema, error) {
		return jsonschema.NewCompiler().Compile("../../schemas/" + name + ".schema.json")
	}))
	schema, err := compile.(func() (*jsonschema.Schema, error))()
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

// awaitFault returns once the stand-in has got to its STANDIN_FAULT.
func (b *bed) awaitFault() {
	testbed.Eventually(b, "the stand-in's fault", func() bool {
		_, err := os.Stat(b.path("reached"))
		return err == nil
	})
}

// resume lets a rank go on that the stand-in has paused.
func (b *bed) resume() { testbed.Must(b, os.Remove(b.path("reached"))) }

func (o *outcome) fatalf(format string, args ...any) {
	o.Helper()
	o.Fatalf("%s\nexit code %d\nstdout:\n%s\nstderr:\n%s", fmt.Sprintf(format, args...), o.code, o.stdout, o.stderr)
}

func (o *outcome) expect(holds bool, format string, args ...any) {
	o.Helper()
	if !holds {
		o.fatalf(format, args...)
	}
}

// exits wants an exit code, and the status in run.json that goes with it.
func (o *outcome) exits(code int) *outcome {
	o.Helper()
	o.expect(o.code == code, "want exit code %d", code)
	if o.Run != nil {
		want := map[int]schemas.RunStatus{0: schemas.RunPassed, 1: schemas.RunFailed, 3: schemas.RunError, 130: schemas.RunInterrupted}[code]
		if code == 3 && o.Summary.OverallStatus == schemas.RunInconclusive {
			want = schemas.RunInconclusive
		}
		o.expect(o.Summary.OverallStatus == want && !o.FinishedAt.IsZero(), "run.json says %s, want %s", o.Summary.OverallStatus, want)
	}
	return o
}

// says wants each text somewhere in what was printed.
func (o *outcome) says(texts ...string) *outcome {
	o.Helper()
	for _, text := range texts {
		o.expect(strings.Contains(o.stdout+o.stderr, text), "want %q to be printed", text)
	}
	return o
}

func (o *outcome) statuses(want ...schemas.CaseStatus) *outcome {
	o.Helper()
	var got []schemas.CaseStatus
	for _, c := range o.Cases {
		got = append(got, c.Status)
		o.expect((c.Error == "") == (c.Status == schemas.CasePassed), "%s is %s with the error %q", c.CaseID, c.Status, c.Error)
	}
	o.expect(slices.Equal(got, want), "the cases are %v, want %v", got, want)
	return o
}

// check wants the named check, of the preflight or else the first case, to have a status.
func (o *outcome) check(name schemas.CheckName, status schemas.CheckStatus, nodes ...string) schemas.Check {
	o.Helper()
	for _, check := range slices.Concat(o.Preflight, o.Cases[0].Checks) {
		if check.Name == name {
			o.expect(check.Status == status && (nodes == nil || slices.Equal(check.Nodes, nodes)), "got %s, want %s on %v", asJSON(check), status, nodes)
			return check
		}
	}
	o.fatalf("there is no check %s", name)
	return schemas.Check{}
}

// blames wants a failure to name a node and a rank; "" and -1 stand for none.
func (o *outcome) blames(failure *schemas.Failure, node string, rank int, phases ...schemas.Phase) {
	o.Helper()
	o.expect(failure != nil, "there is no failure")
	gotNode, gotRank := *cmp.Or(failure.Node, new("")), *cmp.Or(failure.Rank, new(-1))
	o.expect(gotNode == node && gotRank == rank && slices.Contains(phases, failure.Phase),
		"got %s, want node %q, rank %d and phase %v", asJSON(failure), node, rank, phases)
}

// everythingWritten is all that the run has printed or put in its directory.
func (o *outcome) everythingWritten() string {
	all := []string{o.stdout, o.stderr, testbed.Read(o.TB, o.runDir+"/run.json")}
	files, _ := filepath.Glob(o.runDir + "/*/*")
	for _, file := range files {
		all = append(all, file, testbed.Read(o.TB, file))
	}
	return strings.Join(all, "\n")
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

const (
	passed  = schemas.CasePassed
	failed  = schemas.CaseFailed
	skipped = schemas.CaseSkipped
)
