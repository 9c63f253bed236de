package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"muster/config"
	"muster/runner"
	"muster/schemas"
)

func newRunCommand() *cobra.Command {
	return nodeCommand(&cobra.Command{
		Use:     "run CONFIG",
		Short:   "Run a config's cases, and write run.json",
		Example: "  muster run config.yaml --cluster cluster.yaml\n  muster run config.yaml --hosts 'gpu[01-16]'",
	}, runner.Options{})
}

func newPreflightCommand() *cobra.Command {
	return nodeCommand(&cobra.Command{
		Use:   "preflight CONFIG",
		Short: "Check the nodes as a run would, without running a case",
	}, runner.Options{PreflightOnly: true})
}

func addClusterFlags(cmd *cobra.Command, sources *config.Sources) {
	cmd.Flags().StringVar(&sources.ClusterFile, "cluster", "", "read the nodes from this `file`: muster's YAML, or CVS's cluster.json")
	cmd.Flags().StringVar(&sources.Hosts, "hosts", "", "use this `list` of nodes, such as 'gpu[01-16],spare'")
	sources.Launch, sources.Exclusion = &config.Launch{}, &config.Exclusion{}
	addLauncherFlags(cmd, sources.Launch)
	addExcludeFlags(cmd, sources.Exclusion)
}

// load reads the config. An empty flag, as from an unset shell variable, must
// not turn a run on a cluster into one on this machine.
func load(cmd *cobra.Command, sources config.Sources, configFile string) (*config.Setup, error) {
	if err := refuseEmpty(cmd, "cluster", "hosts"); err != nil {
		return nil, err
	}
	sources.ConfigFile = configFile
	return config.Load(sources)
}

// nodeCommand completes a command that reaches the nodes and ends with a run.json.
// adjust applies the command's own flags, and refuses a config that it cannot use.
func nodeCommand(cmd *cobra.Command, options runner.Options, adjust ...func(*config.Setup) error) *cobra.Command {
	sources := config.Sources{Local: true}
	var outputDir string
	mode := compact
	addClusterFlags(cmd, &sources)
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\nWith neither --cluster nor --hosts, the nodes are those of the Slurm allocation,\nor outside one this machine."
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "put the run in this `directory` instead of artifacts.output_dir")
	cmd.Flags().Var(mode.flag(), "output", "how much to print")
	cmd.Args = arguments(1, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Setup, err = load(cmd, sources, args[0]); err != nil {
			return err
		}
		if outputDir != "" {
			options.Setup.Config.Artifacts.OutputDir = schemas.Path(outputDir)
		}
		for _, apply := range adjust {
			if err := apply(options.Setup); err != nil {
				return err
			}
		}
		return runAndPrint(cmd, options, mode)
	}
	return cmd
}
