package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

const soakRunFile = "../../artifacts/testdata/v1-soak.json"

func TestOutputThatCannotBeWrittenIsNotBadInput(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	testbed.Must(t, err)
	defer full.Close()
	file := testbed.Write(t, filepath.Join(t.TempDir(), "file"), "")
	for _, args := range [][]string{
		{"version"},
		{"plan", "../../config/examples/host.yaml"},
		{"validate", "../../config/examples/host.yaml"},
		{"perf", "all_reduce", "--print-config"},
		{"perf", "all_reduce", "-J", file + "/report.json"},
		{"init", "host", file + "/site"},
		{"report", soakRunFile, "--format", "csv"},
		{"report", soakRunFile, "--format", "html", "-o", "/dev/full"},
		{"report", soakRunFile, "-o", file + "/report.csv"},
	} {
		var stderr strings.Builder
		if code := execute(t.Context(), args, full, &stderr); code != 3 || stderr.Len() == 0 {
			t.Errorf("%q exits %d and says %q; want 3 and a reason", args, code, &stderr)
		}
	}
}

func TestAPanicIsNotBadInput(t *testing.T) {
	broken := &cobra.Command{Run: func(*cobra.Command, []string) { panic("a bug") }}
	broken.SetArgs([]string{})
	if code, unreported := classify(executeAndRecover(t.Context(), broken)); code != exitNoVerdict || !unreported {
		t.Errorf("the exit code is %d, and a message is due: %v", code, unreported)
	}
}

func TestASignalEndsACommandWhoseOutputIsBlocked(t *testing.T) {
	reader, writer := io.Pipe()
	defer reader.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		_, _ = reader.Read(make([]byte, 1))
		interrupt()
	}()
	if code := execute(ctx, []string{"report", soakRunFile, "--format", "csv"}, writer, io.Discard); code != 130 {
		t.Errorf("the exit code is %d", code)
	}
}

// fullPipe returns the writing end of a pipe that has no room and is never read.
func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	testbed.Must(t, err)
	t.Cleanup(func() { reader.Close(); writer.Close() })
	descriptor := int(writer.Fd())
	testbed.Must(t, syscall.SetNonblock(descriptor, true))
	for err == nil {
		_, err = syscall.Write(descriptor, make([]byte, 4096))
	}
	testbed.Must(t, syscall.SetNonblock(descriptor, false))
	return writer
}

func TestASignalEndsARunWhoseOutputIsBlocked(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		signal syscall.Signal
		run    string
		want   schemas.RunStatus
	}{
		{syscall.SIGTERM, "", schemas.RunPassed},
		{syscall.SIGQUIT, "duration: 1h", schemas.RunInterrupted},
	} {
		t.Run(test.signal.String(), func(t *testing.T) {
			b := parallelBed(t)
			config := b.config(spec{run: test.run, out: "reports: [junit]", script: "echo a line"})
			p := b.prepareRun("run", config, "--output", "verbose")
			p.cmd.Stdout = fullPipe(t)
			p.cmd.Stderr = p.cmd.Stdout
			p.start()
			// A run that ends by itself writes its report though nothing can be printed.
			awaited := p.outputDir + "/*/junit.xml"
			if test.want == schemas.RunInterrupted {
				awaited = p.outputDir + "/*/logs/*"
			}
			testbed.Eventually(t, awaited, func() bool {
				found, _ := filepath.Glob(awaited)
				return len(found) > 0
			})
			testbed.Must(t, p.cmd.Process.Signal(test.signal))
			o := p.finish()
			o.expect(o.code == 130, "want exit code 130")
			o.expect(o.Summary.OverallStatus == test.want, "run.json says %s", o.Summary.OverallStatus)
			o.expect(strings.Contains(testbed.Read(t, o.runDir+"/junit.xml"), o.Checksum), "the report is not of the finished run")
		})
	}
}
