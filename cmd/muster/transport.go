package main

import (
	"io"

	"muster/schemas"

	"github.com/spf13/cobra"
)

func newTransportCommand() *cobra.Command { return &cobra.Command{Use: "transport"} }

func printTransport(io.Writer, *schemas.Run) {}
