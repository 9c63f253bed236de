package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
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
	text := "Excluded: " + words.Hosts(e.Nodes) + "."
	if len(e.Spares) > 0 {
		text += " Spares in use: " + words.Hosts(e.Spares) + "."
	}
	if e.ShrunkFrom != nil {
		text += fmt.Sprintf(" The run shrank from %s to %s.", words.Topology(*e.ShrunkFrom), words.Topology(run.Topology))
	}
	fmt.Fprintln(w, words.OneLine(text))
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)

// excludeFlags gives the flags that leave nodes out, ready for a shell. A name
// that a list could not hold gets a flag of its own.
func excludeFlags(names []string) string {
	lists := slices.DeleteFunc(slices.Clone(names), plainName.MatchString)
	if plain := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !plainName.MatchString(name) }); len(plain) > 0 {
		lists = slices.Insert(lists, 0, words.Hosts(plain))
	}
	for i, list := range lists {
		if !plainName.MatchString(strings.ReplaceAll(list, ",", "")) {
			list = "'" + strings.ReplaceAll(list, "'", `'\''`) + "'"
		}
		lists[i] = "--exclude " + list
	}
	return strings.Join(lists, " ")
}
