package perf

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"muster/config"
	"muster/schemas"
)

func parse(t *testing.T, args ...string) (*Flags, error) {
	set := pflag.NewFlagSet("perf", pflag.ContinueOnError)
	flags := AddFlags(set, func(value *string, _ []string) pflag.Value {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		own.StringVar(value, "word", *value, "")
		return own.Lookup("word").Value
	})
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags, flags.Settle(set, "broadcast", args)
}

func TestEveryUnsupportedFlagIsRefusedByName(t *testing.T) {
	for _, flag := range refusedFlags {
		if _, err := parse(t, "--"+flag.long, "1"); err == nil || !strings.Contains(err.Error(), "--"+flag.long) {
			t.Errorf("--%s gives %v", flag.long, err)
		}
	}
}

func TestAnyTextOfAFlagStaysAValue(t *testing.T) {
	for _, dir := range []string{"null", "010", "a: b # c", "- x\n  y", `"\x41"`, "é"} {
		flags, _ := parse(t, "--output-dir", dir)
		_, setup, err := flags.Load(config.Sources{Local: true})
		if err != nil || !strings.HasSuffix(string(setup.Config.Artifacts.OutputDir), dir) {
			t.Errorf("%q gives %v, %v", dir, setup, err)
		}
	}
}

func TestMistakesNameFlagsAndNoKeys(t *testing.T) {
	for _, line := range []string{"-e 1K", "-g 0", "-g 999", "-N -1", "-N 999999", "-w -1", "-r 5", "-b 2T -e 2T", "-i 1 -b 1 -e 1G", "--ignore-check x", "--env-script a --env-script-local b"} {
		flags, _ := parse(t, strings.Fields(line)...)
		_, _, err := flags.Load(config.Sources{Local: true})
		if err == nil || !strings.HasPrefix(err.Error(), "-") || strings.Contains(err.Error(), "_size") || strings.Contains(err.Error(), "rccl.") {
			t.Errorf("%s gives %v", line, err)
		}
	}
}

func TestATableThatLostLinesHasNoFooter(t *testing.T) {
	flags, _ := parse(t)
	reader, writer := io.Pipe()
	table := NewTable(writer, flags)
	run := schemas.Run{
		Summary: schemas.Summary{OverallStatus: schemas.RunPassed}, Cases: []schemas.Case{{Status: schemas.CasePassed}},
		Cluster: schemas.ClusterRecord{Nodes: make([]schemas.Inventory, 1)},
	}
	table.Begin(run)
	long := schemas.Row{InPlace: 1, RedOp: strings.Repeat("x", 1<<20)}
	for range maxUnreadTable >> 20 {
		table.Add(0, []schemas.Row{long})
	}
	ended := make(chan error, 1)
	go func() {
		ended <- table.End(&run)
		writer.Close()
	}()
	text, _ := io.ReadAll(reader)
	end := string(text[len(text)-300:])
	if err := <-ended; err == nil || !strings.Contains(end, "Test failure") || strings.Contains(end, "OK") {
		t.Errorf("the error is %v, and the table ends with %q", err, end)
	}
}
