package main

import (
	"github.com/spf13/cobra"
)

func newPerfCommand() *cobra.Command { return &cobra.Command{Use: "perf"} }

// perfArguments returns the command line without the program's name.
func perfArguments(argv []string) []string { return argv[1:] }
