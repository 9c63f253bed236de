package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/node/workload"
	"muster/runner/internal/redact"
	"muster/runner/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shellWork runs a command line on the node, and streams the lines that it prints.
var shellWork = wire.Work[string, string, int]{Verb: wire.RunOnNode, Kind: "shell"}

func runShell(node *workload.Node, line string, update func(string)) (int, error) {
	cmd := node.Command("sh", "-c", line)
	output, err := startWithOutput(cmd)
	if err != nil {
		return 0, err
	}
	defer output.Close()
	wire.EachLine(output, update)
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode(), nil
}

func TestWorkOnTheNodeNeedsNoRanks(t *testing.T) {
	fromWorker, toRunner := io.Pipe()
	reports := wire.NewReader[wire.Report](fromWorker)
	w := &worker{out: newOutbox(toRunner, func() {}), env: &rankEnv{variables: wire.Variables{"SITE_TOKEN": "hunter2"}}}
	w.out.redactor.Add(w.env.variables)
	w.table = []workload.OnNode{wire.Handle(shellWork, runShell)}
	requests := make(chan request, 4)
	go w.serve(t.Context(), requests)
	ask := func(ctx context.Context, id wire.ID, kind wire.Kind, line string) {
		command, err := shellWork.Command(id, line)
		must(t, err)
		command.Kind = kind
		requests <- request{ctx, command}
	}

	// Cancelled work gets no reply, and does not hold up the next.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	ask(cancelled, 1, "shell", "sleep 600")
	ask(t.Context(), 2, "shell", "echo one; echo $SITE_TOKEN; exit 7")
	reply, err := reports.Read()
	must(t, err)
	lines, err := shellWork.Updates(reply)
	must(t, err)
	codes, err := shellWork.Results(reply)
	must(t, err)
	if reply.Reply != 2 || reply.UpdatesOf != 2 || !slices.Equal(lines, []string{"one", "[redacted]"}) || !slices.Equal(codes, []int{7}) {
		t.Errorf("got %+v with %q and %v", reply, lines, codes)
	}

	ask(t.Context(), 3, "dance", "")
	reply, err = reports.Read()
	must(t, err)
	if reply.Fault == nil || !strings.Contains(reply.Fault.Message, "unknown kind") {
		t.Errorf("got %+v", reply)
	}
}

// fillWith puts a text into every string and every piece of JSON in a value. Enums are left alone.
func fillWith(value reflect.Value, text string) {
	switch {
	case value.Type() == reflect.TypeFor[string]():
		value.SetString(text)
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8:
		value.SetBytes(fmt.Appendf(nil, "[%q]", text))
	case value.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillWith(value.Index(0), text)
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillWith(value.Elem(), text)
	case value.Kind() == reflect.Struct:
		for _, field := range value.Fields() {
			fillWith(field, text)
		}
	case value.Kind() == reflect.Map || value.Kind() == reflect.Interface:
		panic("fillWith cannot fill a " + value.Type().String())
	}
}

func TestEveryFieldOfAReportIsRedacted(t *testing.T) {
	var report wire.Report
	fillWith(reflect.ValueOf(&report).Elem(), "hunter2")
	var redactor redact.Redactor
	redactor.Add(wire.Variables{"A_TOKEN": "hunter2"})
	var sent bytes.Buffer
	must(t, wire.Write(&sent, redacted(report, &redactor)))
	plain, err := json.Marshal(report)
	must(t, err)
	if !bytes.Contains(plain, []byte("hunter2")) || strings.Contains(sent.String(), "hunter2") {
		t.Errorf("%s was sent as %s", plain, &sent)
	}
}

func TestABackgroundJobsOutputIsLoggedUpToALimitAndThenDiscarded(t *testing.T) {
	output, err := newScriptOutput()
	must(t, err)
	job := exec.Command("sh", "-c", "read go; yes | head -c 4000000")
	job.Stdout = output.writeEnd
	goAhead, err := job.StdinPipe()
	must(t, err)
	must(t, job.Start())
	fmt.Fprint(output.writeEnd, "from the script")
	if printed := output.finish(); !slices.Equal(printed, []string{"from the script"}) {
		t.Errorf("the script printed %q", printed)
	}
	logged := 0
	notice := make(chan string)
	output.logJobs(func(line string) {
		if line == "y" {
			logged += len("y\n")
			return
		}
		notice <- line
	})
	must(t, goAhead.Close())
	if line := <-notice; logged != maxScriptOutput || !strings.Contains(line, "discards") {
		t.Errorf("got %q after %d bytes", line, logged)
	}
	must(t, job.Wait())
}

func TestAProcessIsFoundWithoutItsEnvironmentOrSession(t *testing.T) {
	var before unix.Rlimit
	must(t, unix.Getrlimit(markLimit, &before))
	if !canMark("ours") {
		t.Skip("there is a hard limit on file locks")
	}
	markDescendants("ours")
	daemon := exec.Command("sleep", "600")
	daemon.Env = []string{}
	daemon.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	err := daemon.Start()
	must(t, unix.Setrlimit(markLimit, &before))
	must(t, err)
	defer func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
	}()
	if pid := daemon.Process.Pid; !isMarked(pid, "ours") || isMarked(pid, "another") {
		t.Error("the process does not carry just its own worker's mark")
	}
}

func TestTheOutboxTellsWhenNobodyReads(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	must(t, reader.Close())
	broken := make(chan struct{}, 1)
	out := newOutbox(writer, func() { notify(broken) })
	out.send(wire.Report{})
	out.drain(time.Minute)
	if len(broken) == 0 {
		t.Error("the broken pipe went unnoticed")
	}
}
