package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

func newTransportCommand() *cobra.Command {
	return nodeCommand(&cobra.Command{
		Use:   "transport CONFIG",
		Short: "Stress the network layer with concurrent threads, and test a net plugin",
		Long: "Stress the network layer under the collective library with concurrent threads.\n" +
			"If rccl.transport.plugin names a net plugin, also drive that directly. See docs/transport.md.",
		Example: "  muster transport config.yaml --hosts gpu01,gpu02",
	}, runner.Options{Task: runner.TaskTransport}, (*config.Setup).ForTransport)
}

// printTransport says each reason and note once, since many cases share one.
func printTransport(w io.Writer, run *schemas.Run) {
	if !slices.ContainsFunc(run.Cases, func(c schemas.Case) bool { return len(c.Checks) > 0 }) {
		return
	}
	var remarks []string
	marks := func(texts ...string) string {
		var numbers strings.Builder
		for _, text := range texts {
			if !slices.Contains(remarks, text) {
				remarks = append(remarks, text)
			}
			fmt.Fprintf(&numbers, " (%d)", slices.Index(remarks, text)+1)
		}
		return numbers.String()
	}
	t := newTable(w, "CASE", "RESULT", "MESSAGES", "NETWORK", "DEVICES", "QUEUE PAIRS", "SECONDS")
	for _, c := range run.Cases {
		result := string(c.Status)
		switch c.Status {
		case schemas.CaseSkipped:
			result += marks(c.Error)
		case schemas.CasePassed:
			result += marks(c.Checks[0].Notes...)
		}
		seen := c.Transport
		t.row(c.CaseID, result, countOrDash(seen.Messages), cmp.Or(strings.Join(c.Observed.Transports, ", "), "-"), deviceNames(seen),
			countOrDash(int64(seen.Wiring.QueuePairs)), fmt.Sprintf("%.1f", seen.Seconds))
	}
	t.end()
	for i, text := range remarks {
		fmt.Fprintf(w, "(%d) %s\n", i+1, words.OneLine(text))
	}
	if remarks != nil {
		fmt.Fprintln(w)
	}
}

func countOrDash(count int64) string {
	if count == 0 {
		return "-"
	}
	return fmt.Sprint(count)
}

func deviceNames(seen *schemas.TransportCase) string {
	const mostShown = 2
	names := slices.Clone(seen.Devices)
	if seen.Plugin != nil {
		for _, device := range seen.Plugin.Devices {
			names = append(names, device.Name)
		}
	}
	if len(names) > mostShown {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}
