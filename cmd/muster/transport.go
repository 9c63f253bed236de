package main

import (
	"github.com/spf13/cobra"

	"muster/runner"
)

func newTransportCommand() *cobra.Command {
	return newNodeCommand(&cobra.Command{
		Use:   "transport CONFIG",
		Short: "Stress the network layer with concurrent threads, and test a net plugin",
		Long: "Stress the network layer under the collective library with concurrent threads.\n" +
			"If rccl.transport.plugin names a net plugin, muster also tests that plugin directly.\nSee docs/reference/transport.md.",
		Example: "  muster transport config.yaml --hosts gpu01,gpu02",
	}, runner.TaskTransport).Command
}
