package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"muster/schemas"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "schema config|cluster|run|summary",
		Short:     "Print the JSON Schema of a config, a cluster file, run.json or --output json",
		Args:      arguments(1, 1),
		ValidArgs: []string{"config", "cluster", "run", "summary"},
		RunE: func(cmd *cobra.Command, args []string) error {
			schema, err := schemas.JSONSchema(args[0])
			if err != nil {
				return withUsage(cmd, fmt.Errorf("there is no schema %q", args[0]))
			}
			_, err = cmd.OutOrStdout().Write(schema)
			return err
		},
	}
}
