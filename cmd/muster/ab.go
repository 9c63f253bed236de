package main

import (
	"errors"

	"github.com/spf13/cobra"

	"muster/runner"
)

func newABCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ab CONFIG",
		Short: "Run a baseline and a candidate in turn, and say whether the candidate is slower",
		Example: `  muster ab ab.yaml --cluster cluster.yaml
  muster ab ab.yaml --cluster cluster.yaml --base origin/develop --head my-branch`,
	}
	c := newNodeCommand(cmd, runner.TaskAB)
	flags := &c.flags.AB
	cmd.Flags().StringVar(&flags.Base, "base", "", "the git `ref` that the change will be merged into; the baseline is its merge-base with --head")
	cmd.Flags().StringVar(&flags.Head, "head", "", "the candidate's `ref`")
	cmd.Flags().StringVar(&flags.BaselineSHA, "baseline-sha", "", "take this `commit` as the baseline")
	cmd.Flags().IntVar(&flags.Repeats, "repeats", 0, "measure each side this many `times` instead of ab.repeats")
	c.checkFlags = func() error {
		if err := refuseEmpty(cmd, "base", "head", "baseline-sha"); err != nil {
			return err
		}
		if cmd.Flag("repeats").Changed && (flags.Repeats < 1 || flags.Repeats > 200) {
			return errors.New("--repeats must be from 1 to 200")
		}
		return nil
	}
	return cmd
}
