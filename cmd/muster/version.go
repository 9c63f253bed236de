package main

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"muster/schemas"
)

const version = "0.2.0"

// tool identifies this build. Go stamps the commit when it builds in a checkout.
func tool() schemas.Tool {
	stamp := map[string]string{}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			stamp[setting.Key] = setting.Value
		}
	}
	commit := cmp.Or(stamp["vcs.revision"], "unknown")
	if stamp["vcs.modified"] == "true" {
		commit += "-modified"
	}
	return schemas.Tool{Version: version, Commit: commit}
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and commit",
		Args:  arguments(0, 0),
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "muster %s, commit %s\n", version, tool().Commit)
		},
	}
}
