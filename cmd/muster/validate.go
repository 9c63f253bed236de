package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/schemas/words"
)

func newValidateCommand() *cobra.Command {
	var sources config.Sources
	cmd := &cobra.Command{
		Use:   "validate CONFIG",
		Short: "Check a config, and a cluster if given, without touching a node",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			preview, plan, err := loadPreview(cmd, sources, args[0])
			if err != nil {
				return err
			}
			count := words.Count(len(preview.Cases), "case")
			if len(preview.Stages) > 0 {
				count = words.Count(len(preview.Stages), "stage")
			}
			widest := slices.MaxFunc(plan.Stages, func(a, b config.Stage) int { return a.Config.Run.NumRanks - b.Config.Run.NumRanks })
			where := topologyText(widest, preview.Nodes)
			if preview.Container != nil {
				where += ", in containers of " + containerText(preview.Container)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n", words.Printable(args[0]), count, where)
			return nil
		},
	}
	addClusterFlags(cmd, &sources)
	return cmd
}
