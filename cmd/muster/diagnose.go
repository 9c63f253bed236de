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
largest size on each node alone, and then on pairs of nodes. Each suspect is tested
again with a partner that has passed.

Exit codes:
  0  Nothing slow or broken was found.
  1  There is a suspect, or a limit was missed.
  3  The results are inconclusive.`,
		Example: "  muster diagnose config.yaml --cluster cluster.yaml\n  muster diagnose config.yaml --hosts 'gpu[01-16]' --exhaustive",
	}
	c := newNodeCommand(cmd, runner.TaskDiagnose)
	cmd.Flags().BoolVar(&c.flags.Exhaustive, "exhaustive", false, "test every pair, to find a bad link between two good nodes; takes about one round per node")
	return cmd
}
