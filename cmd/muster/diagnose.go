package main

import (
	"io"

	"muster/schemas"

	"github.com/spf13/cobra"
)

func newDiagnoseCommand() *cobra.Command { return &cobra.Command{Use: "diagnose"} }

func printDiagnosis(io.Writer, *schemas.Run) {}
