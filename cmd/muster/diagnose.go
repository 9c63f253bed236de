package main

import (
	"github.com/spf13/cobra"

	"muster/runner"
)

func newDiagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose CONFIG",
		Short: "Find the slow or broken node, rail or link",
		Long: `Find the slow or broken node, rail or link. It runs all_reduce at the config's
largest size on each node alone, then in pairs, then on suspects with good partners.
Exit codes: 0 nothing found; 1 suspects or a missed limit; 3 inconclusive.`,
		Example: "  muster diagnose config.yaml --cluster cluster.yaml\n  muster diagnose config.yaml --hosts 'gpu[01-16]' --exhaustive",
	}
	c := newNodeCommand(cmd, runner.TaskDiagnose)
	cmd.Flags().BoolVar(&c.flags.Exhaustive, "exhaustive", false, "test every pair, in as many rounds as there are nodes, to find a bad link between good ones")
	return cmd
}
