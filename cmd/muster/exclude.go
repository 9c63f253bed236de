package main

import (
	"github.com/spf13/cobra"

	"muster/config"
)

func addExcludeFlags(*cobra.Command, *config.Exclusion) {}
