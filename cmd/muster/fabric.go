package main

import (
	"github.com/spf13/cobra"

	"muster/schemas"
)

func newFabricCommand() *cobra.Command {
	return newKindCommand(&cobra.Command{
		Use:   "fabric [CONFIG]",
		Short: "Test every RDMA port through libibverbs, and name those that are broken or slow",
		Long: "Test the reachability, bandwidth and latency of every RDMA port through libibverbs, with checked data.\n" +
			"A config is optional. It names the env script, and a stage of kind fabric in it chooses\nthe tests and limits. See docs/reference/fabric.md.",
		Example: "  muster fabric --hosts 'gpu[01-16]'",
	}, schemas.KindFabric).Command
}
