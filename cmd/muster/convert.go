package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"muster/cmd/muster/internal/convert"
	"muster/config"
)

func newConvertCommand() *cobra.Command {
	const maxFiles = 20
	return &cobra.Command{
		Use:   "convert FILE...",
		Short: "Print configs of ROCm CVS as one config for muster",
		Long: `Print configs of ROCm CVS's main branch as one config for muster. An RCCL config
becomes stages for its pairwise, performance and regression tests, and a platform
config becomes an audit stage.

Every key that cannot be carried over is listed on standard error, and in comments
at the top of the config. If the config needs an edit before it is valid, as when it
still holds <changeme>, it is printed all the same and the exit code is 2.`,
		Example: "  muster convert rccl_config.json host_config.json > config.yaml",
		Args:    arguments(1, maxFiles),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := convertFiles(args)
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), result.Config); err != nil {
				return err
			}
			fmt.Fprint(cmd.ErrOrStderr(), result.Notes)
			if _, err := config.Load(config.Sources{ConfigFile: "converted config", ConfigText: result.Config}); err != nil {
				return fmt.Errorf("\nThe converted config is not valid until you edit these lines:\n%w", err)
			}
			return nil
		},
	}
}

func convertFiles(paths []string) (convert.Result, error) {
	var files []convert.File
	var problems []error
	for _, path := range paths {
		root, err := config.ReadTree(path)
		files = append(files, convert.File{Name: path, Root: root})
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return convert.Result{}, err
	}
	return convert.Files(files)
}
