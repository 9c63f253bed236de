package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"muster/schemas"
)

func newBurnCommand() *cobra.Command {
	c := newKindCommand(&cobra.Command{
		Use:   "burn [CONFIG]",
		Short: "Measure and burn in every GPU, and compare it with its limits and the other GPUs",
		Long: "Test the memory, the links and the matrix units of every GPU, then load all GPUs of a node together\n" +
			"and check every result. With a config, it runs that config's stages of kind burn.\nSee docs/reference/burn.md.",
		Example: `  muster burn
  muster burn --hosts 'gpu[01-16]' --duration 2h
  muster burn plan.yaml --cluster cluster.yaml --resume runs`,
	}, schemas.KindBurn)
	var duration time.Duration
	c.Flags().DurationVar(&duration, "duration", 0, "burn in for this `time` instead of the stage's duration, which is 5m by default")
	c.checkFlags = func() error {
		if c.Flag("duration").Changed && duration <= 0 {
			return errors.New("--duration must be above 0, such as 90s or 2h")
		}
		c.flags.Duration = schemas.Duration(duration)
		return nil
	}
	return c.Command
}
