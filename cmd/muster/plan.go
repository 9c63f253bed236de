package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/runner/verdict"
	"muster/schemas"
	"muster/schemas/words"
)

func newPlanCommand() *cobra.Command {
	var sources config.Sources
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "plan CONFIG",
		Short: "Print the stages, nodes, cases, sizes and limits that a run would have",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			preview, plan, err := loadPreview(cmd, sources, args[0])
			if err != nil {
				return err
			}
			if !asJSON {
				printPlan(cmd.OutOrStdout(), preview, plan)
				return nil
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(preview)
		},
	}
	addClusterFlags(cmd, &sources)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the plan as JSON")
	return cmd
}

// loadPreview checks all that `muster run` would check before it starts.
func loadPreview(cmd *cobra.Command, sources config.Sources, configFile string) (runner.Plan, *config.Plan, error) {
	setup, err := load(cmd, sources, configFile)
	if err != nil {
		return runner.Plan{}, nil, err
	}
	plan, err := setup.Plan(config.Flags{})
	if err != nil {
		return runner.Plan{}, nil, fmt.Errorf("%s: %w", configFile, err)
	}
	preview := runner.Preview(setup)
	if setup.Cluster != nil && len(setup.Cluster.Nodes) > len(preview.Nodes) {
		warnf(cmd, "warning: num_ranks uses %d of the cluster's %d nodes, and the others are only spares; `num_ranks: all` uses every node",
			len(preview.Nodes), len(setup.Cluster.Nodes))
	}
	return preview, plan, nil
}

// topologyText does not give a number of nodes that only a cluster could tell.
func topologyText(stage config.Stage, nodes []string) string {
	if stage.AllNodes && nodes == nil {
		return "every node of the cluster"
	}
	if !stage.StartsRanks() {
		return words.Count(stage.NodeCount(), "node")
	}
	return words.Topology(stage.Config.Run.Topology())
}

func printPlan(w io.Writer, preview runner.Plan, plan *config.Plan) {
	if len(preview.Stages) == 0 {
		printCases(w, plan.Stages[0], preview)
		return
	}
	stages := newTable(w, "STAGE", "KIND", "SCOPE", "ON", "UNITS", "CASES PER UNIT", "ON FAILURE", "AT LEAST")
	for i, stage := range preview.Stages {
		least := "-"
		if stage.LeastDuration > 0 {
			least = stage.LeastDuration.String()
		}
		stages.row(stage.Name, string(stage.Kind), string(stage.Scope), topologyText(plan.Stages[i], preview.Nodes),
			countOrDash(len(stage.Units)), countOrDash(stage.Cases), string(stage.OnFailure), least)
	}
	stages.end()

	facts := newTable(w)
	if preview.Nodes != nil {
		facts.row("Nodes", strings.Join(words.Hosts(preview.Nodes), ", "))
	}
	addContainer(facts, preview.Container)
	if preview.LeastDuration > 0 {
		facts.row("Time", fmt.Sprintf("at least %v; stages without a duration take as long as the cluster needs", preview.LeastDuration))
	} else {
		facts.row("Time", "no stage has a duration, so each takes as long as the cluster needs")
	}
	facts.end()

	for _, stage := range plan.Stages {
		cases := slices.DeleteFunc(slices.Clone(preview.Cases), func(c runner.PlannedCase) bool { return c.Stage != stage.Entry.Name })
		if len(cases) > 0 {
			fmt.Fprintf(w, "Stage %s\n", stage.Entry.Name)
			printMethod(newTable(w), stage)
			printCaseTables(w, cases)
		}
	}
}

func countOrDash(count int) string {
	if count == 0 {
		return "-"
	}
	return fmt.Sprint(count)
}

// printCases prints the plan of a config without stages.
func printCases(w io.Writer, stage config.Stage, preview runner.Plan) {
	nodes := preview.Nodes
	facts := newTable(w)
	facts.row("Topology", fmt.Sprintf("%s, backend %s", topologyText(stage, nodes), stage.Config.Run.Backend))
	if len(nodes) > 0 {
		facts.row("Nodes", strings.Join(words.Hosts(nodes), ", "))
	}
	addContainer(facts, preview.Container)
	printMethod(facts, stage)
	printCaseTables(w, preview.Cases)
}

func addContainer(facts *table, container *schemas.Container) {
	if container != nil {
		facts.row("Container", containerText(container))
	}
}

func containerText(container *schemas.Container) string {
	return fmt.Sprintf("%s with %s", words.Printable(string(container.Image)), container.Runtime)
}

// printMethod adds to a table how a stage measures, and ends the table.
func printMethod(facts *table, stage config.Stage) {
	defer facts.end()
	if !verdict.TimesCollectives(stage.Entry.Kind) {
		return
	}
	run := stage.Config.Run
	facts.row("Sizes", sizesText(run))
	length := words.Count(run.Cycles, "cycle")
	if run.Duration > 0 {
		length = "cycling for " + run.Duration.String()
	}
	facts.row("Calls", fmt.Sprintf("%s and %s for each size, %s", words.Count(run.Warmups, "warm-up"), words.Count(run.Iterations, "iteration"), length))
	switch groups := run.Split.Groups(run.NumRanks, run.RanksPerNode); {
	case run.Split == "":
	case stage.Entry.Scope == schemas.ScopeCluster:
		facts.row("Split", fmt.Sprintf("%s: %s of %s", run.Split, words.Count(len(groups), "group"), words.Count(len(groups[0]), "rank")))
	default:
		facts.row("Split", fmt.Sprintf("%s, within each unit", run.Split))
	}
	validation := stage.Config.Validation
	facts.row("Profile", fmt.Sprintf("%s, tolerance %.4g%%", validation.Profile, 100*validation.Tolerance))
}
