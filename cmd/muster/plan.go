package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/schemas"
	"muster/schemas/words"
)

func newPlanCommand() *cobra.Command {
	var sources config.Sources
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "plan CONFIG",
		Short: "Print the topology, cases, sizes and gates of a run",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			setup, err := load(cmd, sources, args[0])
			if err != nil {
				return err
			}
			plan := runner.Preview(setup)
			if !asJSON {
				printPlan(cmd.OutOrStdout(), plan, setup.Config)
				return nil
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(plan)
		},
	}
	addClusterFlags(cmd, &sources)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printPlan(w io.Writer, plan runner.Plan, config schemas.Config) {
	run := config.Run
	var sizes []string
	for _, size := range plan.Cases[0].Sizes {
		sizes = append(sizes, size.String())
	}
	length := words.Count(run.Cycles, "cycle")
	if run.Duration > 0 {
		length = "cycling for " + run.Duration.String()
	}

	facts := newTable(w)
	facts.row("Topology", fmt.Sprintf("%s, backend %s", words.Topology(plan.Topology), run.Backend))
	if len(plan.Nodes) > 0 {
		facts.row("Nodes", strings.Join(plan.Nodes, ", "))
	}
	facts.row("Sizes", strings.Join(sizes, ", "))
	facts.row("Calls", fmt.Sprintf("%s and %s a size, %s", words.Count(run.Warmups, "warm-up"), words.Count(run.Iterations, "iteration"), length))
	if groups := run.Split.Groups(run.NumRanks, run.RanksPerNode); run.Split != "" {
		facts.row("Split", fmt.Sprintf("%s: %s of %s", run.Split, words.Count(len(groups), "group"), words.Count(len(groups[0]), "rank")))
	}
	facts.row("Profile", fmt.Sprintf("%s, tolerance %.4g%%", config.Validation.Profile, 100*config.Validation.Tolerance))
	facts.end()

	cases, gates := newTable(w, "CASE", "NAME"), newTable(w, "CASE", "GATE", "SIZE", "PLACEMENT", "LIMIT")
	for _, c := range plan.Cases {
		cases.row(c.CaseID, c.Name)
		for _, gate := range c.Gates {
			gates.row(c.CaseID, string(gate.Name), gate.RequestedSize.String(), words.Placement(*gate.InPlace), words.Limit(gate))
		}
	}
	cases.end()
	gates.end()
}
