package main

import (
	"muster/runner"

	"github.com/spf13/cobra"
)

func newReportCommand() *cobra.Command { return &cobra.Command{Use: "report"} }

// writeReports writes those that the config asks for beside run.json.
func writeReports(*cobra.Command, runner.Result) {}
