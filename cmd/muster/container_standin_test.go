package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

// dockerStandIn has the image once it has been pulled, and runs the container's command on the bare node.
// Its first argument is a directory for its files, and the second is what it does for a pull.
const dockerStandIn = `cd "$1"; pull=$2; shift 2
case $1 in
image) [[ -e pulled ]] && echo 0123 ;;
pull) touch pulling; eval "$pull" && touch pulled ;;
run)
  printf '%s\0' "$@" >arguments
  [[ -e refuses && $* == *memlock* ]] && { echo "error setting rlimit type 8: operation not permitted" >&2; exit 125; }
  until [[ $1 == sha256:0123 ]]; do shift; done
  exec bash "${@:2}" ;;
esac`

// withDockerStandIn adds a container to the bed's cluster file, or makes one that has nothing else.
func (b *bed) withDockerStandIn(pull, keys string) *bed {
	text := "cluster:\n"
	if b.cluster != nil {
		text = testbed.Read(b, b.cluster[1])
	}
	command := asJSON([]string{"bash", b.write("docker", dockerStandIn), b.dir, pull})
	b.cluster = []string{"--cluster", b.write("cluster.yaml", text+fmt.Sprintf("  container: {runtime: docker, image: site/rocm, command: %s, %s}\n", command, keys))}
	return b
}

// inBed keeps the worker's binary out of this machine's own directories.
func (b *bed) inBed(s spec) spec {
	s.out = "remote_work_dir: " + b.path("work")
	return s
}

func (b *bed) runtimeArguments() []string {
	return strings.Split(testbed.Read(b, b.path("arguments")), "\x00")
}

func TestAContainersFlagsStayText(t *testing.T) {
	b := parallelBed(t)
	b.overSSH(1, fmt.Sprintf(`ForceCommand printf 'Welcome\nno newline'; exec %s -c "$SSH_ORIGINAL_COMMAND"`, testbed.Program(t, "tcsh")))
	flags := []string{"--label", "it's \"$(touch ran)\" `a` * \\ ! & ;\n{b,c}", "--env=A=", "--network=site"}
	source := b.write(`home/a $b 'c' & *`, "")
	testbed.Must(t, os.Symlink(b.path("home"), b.sshd.Home+"/link"))
	b.withDockerStandIn("", fmt.Sprintf("flags: %s, mounts: [%q]", asJSON(flags), strings.Replace(source, b.path("home"), "~/link", 1)+":/in"))
	o := b.run(b.inBed(spec{})).exits(0)

	arguments := b.runtimeArguments()
	image := slices.Index(arguments, "sha256:0123")
	o.expect(slices.Equal(arguments[image-len(flags):image], flags) && !slices.Contains(arguments, "--network") &&
		slices.Contains(arguments, b.sshd.Home+`/link/a $b 'c' & *:/in`) && slices.Contains(arguments, "--ulimit=memlock=-1:-1"), "got %q", arguments)
}

func TestARuntimeThatRefusesTheLimitsStopsNoRun(t *testing.T) {
	b := parallelBed(t).withDockerStandIn("", "")
	b.write("refuses", "")
	b.run(b.inBed(spec{})).exits(0)
}

func TestAPullMayOutlastTheOtherTimeouts(t *testing.T) {
	b := parallelBed(t).withDockerStandIn("sleep 5", "")
	b.run(b.inBed(spec{run: "timeouts: {connect: 4s, init: 4s, heartbeat: 4s}"})).exits(0)
}

func TestAPullThatNeverEnds(t *testing.T) {
	t.Parallel()
	const pull = "echo Downloading; exec sleep 600"
	t.Run("has a timeout", func(t *testing.T) {
		b := parallelBed(t).withDockerStandIn(pull, "pull_timeout: 1s")
		b.run(spec{}).exits(3).says("docker did not get the image site/rocm within 1s", "raise container.pull_timeout")
	})
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGKILL: -1} {
		t.Run("ends when the runner gets "+signal.String(), func(t *testing.T) {
			b := parallelBed(t).withDockerStandIn(pull, "")
			p := b.start(spec{})
			testbed.Eventually(t, "the pull", func() bool {
				_, err := os.Stat(b.path("pulling"))
				return err == nil
			})
			testbed.Must(t, p.cmd.Process.Signal(signal))
			o := p.finish()
			o.expect(o.code == code, "want exit code %d", code)
		})
	}
}

func TestAPreviewNamesTheContainer(t *testing.T) {
	b := parallelBed(t).withDockerStandIn("", "")
	preview := func(command string, s spec, flags ...string) *outcome {
		return b.muster(slices.Concat([]string{command, b.config(s)}, b.cluster, flags)...).exits(0)
	}
	preview("validate", spec{ranks: 16, perNode: 8}).says(", in containers of site/rocm with docker")
	preview("plan", spec{}).says("Container", "site/rocm with docker")
	preview("plan", spec{more: "stages: [{name: a}, {name: b}]"}).says("Container", "site/rocm with docker")
	preview("plan", spec{}, "--json").says(`"image": "site/rocm"`)
}

func TestAReportRepeatsARunInItsContainer(t *testing.T) {
	const secret = "hunter2hunter2"
	b := parallelBed(t).withDockerStandIn("", "flags: [--env, A="+secret+"]")
	o := b.run(b.inBed(spec{})).exits(0)
	o.expect(!strings.Contains(o.everythingWritten(), secret), "the flags were recorded")

	b.muster("report", o.runDir, "--format", "markdown", "--output", "report.md").exits(0)
	report := testbed.Read(t, b.path("report.md"))
	_, rest, _ := strings.Cut(report, "\ncluster:\n")
	keys, _, _ := strings.Cut(rest, "```")
	o.expect(strings.Contains(report, "--cluster cluster.yaml") && !strings.Contains(keys, "nodes:\n"), "got %s", report)
	b.muster("plan", b.config(spec{}), "--cluster", b.write("again.yaml", "cluster:\n"+keys)).exits(0).says("site/rocm with docker")
}
