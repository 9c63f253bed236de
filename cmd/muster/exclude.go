package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/schemas"
	"muster/schemas/words"
)

func addExcludeFlags(cmd *cobra.Command, exclusion *config.Exclusion) {
	cmd.Flags().StringArrayVar(&exclusion.Lists, "exclude", nil, "leave out this `list` of nodes, and use spares from further down the cluster")
	cmd.Flags().BoolVar(&exclusion.Shrink, "shrink", false, "with --exclude: run on fewer nodes if there are not enough spares")
}

func printExclusion(w io.Writer, run *schemas.Run) {
	e := run.Exclusion
	if e == nil {
		return
	}
	text := "Excluded: " + strings.Join(words.Hosts(e.Nodes), ", ") + "."
	if len(e.Spares) > 0 {
		text += " Spares in use: " + strings.Join(words.Hosts(e.Spares), ", ") + "."
	}
	if e.ShrunkFrom != nil {
		text += fmt.Sprintf(" The run shrank from %s to %s.", words.Topology(*e.ShrunkFrom), words.Topology(run.Topology))
	}
	fmt.Fprintln(w, words.OneLine(text))
}
