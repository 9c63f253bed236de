package main

import (
	"github.com/spf13/cobra"

	"muster/config"
)

func addExcludeFlags(cmd *cobra.Command, exclusion *config.Exclusion) {
	cmd.Flags().StringArrayVar(&exclusion.Lists, "exclude", nil, "leave out this `list` of nodes, and use spares from further down the cluster")
	cmd.Flags().BoolVar(&exclusion.Shrink, "shrink", false, "with --exclude: run on fewer nodes if there are not enough spares")
}
