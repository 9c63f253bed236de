package main

import (
	"github.com/spf13/cobra"

	"muster/config"
)

func addLauncherFlags(*cobra.Command, *config.Launch) {}
