package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"muster/artifacts/report"
	"muster/config"
	"muster/runner"
)

// summaryOptions gives the summary what it needs to suggest the next command.
func summaryOptions(cmd *cobra.Command, result runner.Result, mode outputMode) *report.SummaryOptions {
	options := &report.SummaryOptions{Verbose: mode == verbose, Path: result.Path, Resumable: cmd.Flag("resume") != nil}
	if cmd.Flag("cluster") != nil {
		options.Arguments = nodeArguments(cmd)
	}
	return options
}

// nodeArguments repeats the command's config, and those of its flags that say which nodes to use and where the runs go.
func nodeArguments(cmd *cobra.Command) []string {
	cluster := &cobra.Command{}
	addClusterFlags(cluster, &config.Sources{})
	arguments := slices.Clone(cmd.Flags().Args())
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if cluster.Flag(flag.Name) == nil && flag.Name != "output-dir" {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.NoOptDefVal == "" {
				arguments = append(arguments, "--"+flag.Name, value)
			} else if value == flag.NoOptDefVal {
				arguments = append(arguments, "--"+flag.Name)
			}
		}
	})
	return arguments
}
