package main

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"muster/schemas"
)

const version = "0.3.0"

// versionLine is also how a build for another machine shows its version without being run.
const versionLine = "muster " + version + ", commit "

// buildSettings are what Go has noted in a binary.
type buildSettings map[string]string

func settingsOf(build *debug.BuildInfo) buildSettings {
	settings := buildSettings{}
	for _, setting := range cmp.Or(build, &debug.BuildInfo{}).Settings {
		settings[setting.Key] = setting.Value
	}
	return settings
}

// commit is known if Go has built in a checkout.
func (s buildSettings) commit() string {
	commit := cmp.Or(s["vcs.revision"], "unknown")
	if s["vcs.modified"] == "true" {
		commit += "-modified"
	}
	return commit
}

// tool identifies this build.
func tool() schemas.Tool {
	build, _ := debug.ReadBuildInfo()
	return schemas.Tool{Version: version, Commit: settingsOf(build).commit()}
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and commit",
		Args:  arguments(0, 0),
		Run:   func(cmd *cobra.Command, _ []string) { printVersion(cmd) },
	}
}

// addVersionFlag does without cobra's own, whose template would make the linker keep every method of the program.
func addVersionFlag(root *cobra.Command) {
	wanted := root.Flags().Bool("version", false, "print the version and commit")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*wanted {
			return cmd.Help()
		}
		printVersion(cmd)
		return nil
	}
}

func printVersion(cmd *cobra.Command) { fmt.Fprintln(cmd.OutOrStdout(), versionLine+tool().Commit) }
