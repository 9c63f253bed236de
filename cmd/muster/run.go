package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"muster/artifacts"
	"muster/config"
	"muster/runner"
	"muster/schemas"
)

func newRunCommand() *cobra.Command {
	c := newNodeCommand(&cobra.Command{
		Use:   "run CONFIG",
		Short: "Run a config's stages or cases, and write run.json",
		Example: `  muster run config.yaml --cluster cluster.yaml
  muster run config.yaml --hosts 'gpu[01-16]'
  muster run config.yaml --cluster cluster.yaml --resume runs --note 'new cable on gpu07'`,
	}, runner.TaskRun)
	c.addStageFlags()
	return c.Command
}

func newPreflightCommand() *cobra.Command {
	c := newNodeCommand(&cobra.Command{
		Use:   "preflight CONFIG",
		Short: "Check the nodes as a run would, without running a case",
	}, runner.TaskRun)
	c.options.PreflightOnly = true
	return c.Command
}

func addClusterFlags(cmd *cobra.Command, sources *config.Sources) {
	cmd.Flags().StringVar(&sources.ClusterFile, "cluster", "", "read the nodes from this `file`: muster's YAML, a host file of MPI or pdsh, or CVS's cluster.json")
	cmd.Flags().StringVar(&sources.Hosts, "hosts", "", "use this `list` of nodes, such as 'gpu[01-16],spare'; with --cluster, pick them from that file")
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

// A nodeCommand reaches the nodes, and ends with a run.json.
type nodeCommand struct {
	*cobra.Command
	options runner.Options
	sources config.Sources
	flags   config.Flags
	mode    outputMode
	resume  string
	// checkFlags, if set, refuses values of the command's own flags.
	checkFlags func() error
}

// newNodeCommand gives a command the flags that all such commands have.
func newNodeCommand(cmd *cobra.Command, task runner.Task) *nodeCommand {
	c := &nodeCommand{
		Command: cmd, options: runner.Options{Task: task}, mode: compact,
		sources: config.Sources{Local: true, Kind: task.Kind()}, flags: config.Flags{Kind: task.Kind()},
	}
	addClusterFlags(cmd, &c.sources)
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\nWithout --cluster or --hosts, muster uses the nodes of the Slurm allocation.\nOutside an allocation, it uses this machine."
	cmd.Flags().StringVar(&c.sources.OutputDir, "output-dir", "", "put the run in this `directory` instead of artifacts.output_dir")
	cmd.Flags().Var(c.mode.flag(), "output", "how much to print")
	cmd.Args = arguments(1, 1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := c.prepare(args[0]); err != nil {
			return err
		}
		return runAndPrint(cmd, c.options, c.mode)
	}
	addDetachFlag(cmd, &c.mode)
	return c
}

// newKindCommand returns the command that runs one kind of stage alone. It has the flags of `run`, and needs no config.
func newKindCommand(cmd *cobra.Command, kind schemas.StageKind) *nodeCommand {
	c := newNodeCommand(cmd, runner.Task(kind))
	c.addStageFlags()
	cmd.Args = arguments(0, 1)
	withConfig := cmd.RunE
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return withConfig(cmd, args)
		}
		c.sources.ConfigText = defaultConfig
		return withConfig(cmd, []string{"the default config"})
	}
	return c
}

// defaultConfig stands in for a config that is not given.
const defaultConfig = "rccl: {artifacts: {output_dir: runs}}"

// addStageFlags adds the flags that choose among a plan's stages and results.
func (c *nodeCommand) addStageFlags() {
	c.Flags().StringSliceVar(&c.flags.Only, "stage", nil, "run only the stage of this `name`; may be repeated; a run that skips stages cannot pass")
	c.Flags().StringVar(&c.resume, "resume", "", "run only what has not passed in this `run`, or in the newest of a directory of runs")
	c.Flags().StringVar(&c.options.Note, "note", "", "record this `text` with the run, such as what was repaired")
}

// prepare reads and checks all input. Its error is the user's to mend, and nothing has been started.
func (c *nodeCommand) prepare(configFile string) (err error) {
	if c.checkFlags != nil {
		if err := c.checkFlags(); err != nil {
			return err
		}
	}
	if c.Flag("resume") != nil {
		if err := refuseEmpty(c.Command, "resume"); err != nil {
			return err
		}
	}
	if c.options.Setup, err = load(c.Command, c.sources, configFile); err != nil {
		return err
	}
	if c.options.Plan, err = c.options.Setup.Plan(c.flags); err != nil {
		return fmt.Errorf("%s: %w", configFile, err)
	}
	if c.resume == "" {
		return nil
	}
	archive, err := openNewest(c.Command, c.resume, func(artifacts.Archive) error { return nil })
	if err != nil {
		return err
	}
	if archive, err = refuseLiving(archive); err != nil {
		return err
	}
	if err := refuseChangedSinceSigning(archive.Path); err != nil {
		return err
	}
	c.options.Resume, err = runner.Resumable(archive, c.options.Plan)
	return err
}
