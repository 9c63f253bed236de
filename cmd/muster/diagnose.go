package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

func newDiagnoseCommand() *cobra.Command {
	var exhaustive bool
	cmd := &cobra.Command{
		Use:   "diagnose CONFIG",
		Short: "Find the slow or broken node, rail or link",
		Long: `Find the slow or broken node, rail or link. It runs all_reduce at the config's
largest size on each node alone, then in pairs, then on suspects with good partners.
Exit codes: 0 nothing found; 1 suspects or a missed limit; 3 inconclusive.`,
		Example: "  muster diagnose config.yaml --cluster cluster.yaml\n  muster diagnose config.yaml --hosts 'gpu[01-16]' --exhaustive",
	}
	cmd.Flags().BoolVar(&exhaustive, "exhaustive", false, "test every pair, in as many rounds as there are nodes, to find a bad link between good ones")
	return nodeCommand(cmd, runner.Options{Task: runner.TaskDiagnose}, func(setup *config.Setup) error {
		if exhaustive {
			setup.Config.Diagnose.Mode = schemas.DiagnoseExhaustive
		}
		_, err := setup.DiagnoseSettings()
		return err
	})
}

// printDiagnosis also says which nodes the run has left out.
func printDiagnosis(w io.Writer, run *schemas.Run) {
	printExclusion(w, run)
	d := run.Diagnosis
	if d == nil {
		return
	}
	if d.StartedBy != "" {
		fmt.Fprintf(w, "Diagnosis, because %s missed a bandwidth gate: %s\n\n", d.StartedBy, words.Diagnosis(d))
	}
	printFleet(w, d)
	printSuspects(w, d.Suspects)
	printList(w, "Missed limits", d.MissedLimits)
	printList(w, "Not decided", d.Doubts)
	printList(w, "Notes", d.Notes)
	printList(w, "Not covered", d.NotCovered)
	if len(d.Exclude) > 0 {
		fmt.Fprintf(w, "To run without the suspects: %s\n\n", words.ExcludeFlags(d.Exclude))
	}
}

func figureOrDash(figure float64) string {
	if figure == 0 {
		return "-"
	}
	return words.Figure(figure)
}

func printFleet(w io.Writer, d *schemas.Diagnosis) {
	fleet := newTable(w, "ALL_REDUCE AT "+d.Size.String(), "FLEET GB/s", "NOISE", "SLOW BELOW", "LIMIT")
	for _, f := range d.Fleet {
		test := map[schemas.TestKind]string{schemas.TestNode: "node alone", schemas.TestPair: "pair"}[f.Test]
		if f.Rail != nil {
			test = fmt.Sprint("rail ", *f.Rail)
		}
		if f.AcrossRacks {
			test += " across racks"
		}
		fleet.row(test, words.Figure(f.BusBW), fmt.Sprintf("%.1f%%", 100*f.Noise), words.Figure(f.SlowBelow), figureOrDash(f.Limit))
	}
	fleet.end()

	racks := newTable(w, "RACK", "PAIRS WITHIN GB/s", "PAIRS ACROSS GB/s")
	for _, rack := range d.Racks {
		racks.row(rack.Name, figureOrDash(rack.Within), figureOrDash(rack.Across))
	}
	racks.end()
}

func printSuspects(w io.Writer, suspects []schemas.Suspect) {
	for _, s := range suspects {
		evidence := s.Evidence
		if s.GPU != nil {
			evidence = append([]string{hardwareOf(s)}, evidence...)
		}
		printList(w, "Suspect "+words.Suspect(s), evidence)
	}
}

func hardwareOf(s schemas.Suspect) string {
	text := fmt.Sprintf("local rank %d has the %s at %s", *s.Rail, s.GPU.Model, s.GPU.BusID)
	var ports []string
	for _, nic := range s.NICs {
		ports = append(ports, fmt.Sprintf("%s:%d", nic.Device, nic.Port))
	}
	if len(ports) > 0 {
		text += ", nearest to " + strings.Join(ports, " and ")
	}
	return text
}

func printList(w io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(w, "%s:\n%s\n\n", words.OneLine(title), indented("  ", strings.Join(items, "\n")))
	}
}
