package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/schemas/words"
)

func newValidateCommand() *cobra.Command {
	var sources config.Sources
	cmd := &cobra.Command{
		Use:   "validate CONFIG",
		Short: "Check a config, and a cluster if given, without touching a node",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			setup, err := load(cmd, sources, args[0])
			if err != nil {
				return err
			}
			plan := runner.Preview(setup)
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n", words.Printable(args[0]), words.Count(len(plan.Cases), "case"), words.Topology(plan.Topology))
			return nil
		},
	}
	addClusterFlags(cmd, &sources)
	return cmd
}
