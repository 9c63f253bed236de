package main

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"muster/config"
)

func addLauncherFlags(cmd *cobra.Command, launch *config.Launch) {
	flags := cmd.Flags()
	launch.Launcher = config.LauncherAuto
	flags.Var(choice[config.Launcher]{&launch.Launcher, launch.Launcher.Choices()}, "launcher", "how to start the workers; auto is kubernetes if the cluster file has that key, else ssh for named nodes, else slurm inside a job, else local")
	_ = cmd.RegisterFlagCompletionFunc("launcher", cobra.FixedCompletions(launch.Launcher.Choices(), cobra.ShellCompDirectiveNoFileComp))
	launch.WorkerBinaries = map[string]string{}
	flags.Var(workerBinaries(launch.WorkerBinaries), "worker-binary", "this muster as built for nodes of another architecture or system; may be repeated")
	flags.BoolVar(&launch.AllowSharedNodes, "allow-shared-nodes", false, "let several nodes be one machine, as on a test bed")
}

const maxWorkerBinaryBytes = 256 << 20

// workerBinaries is the value of --worker-binary: files by GOARCH.
type workerBinaries map[string]string

func (w workerBinaries) String() string { return strings.Join(slices.Sorted(maps.Values(w)), ",") }
func (workerBinaries) Type() string     { return "file" }

// Set accepts only this version and commit, because the protocol is not compatible across builds.
func (w workerBinaries) Set(path string) error {
	wanted := fmt.Sprintf("give the file muster of version %s and commit %s for Linux", version, tool().Commit)
	info, err := buildinfo.ReadFile(path)
	if missing, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("%w; %s", missing.Err, wanted)
	}
	if own, _ := debug.ReadBuildInfo(); err != nil || info.Path != own.Path {
		return errors.New("it is not muster's program; unpack it if it is an archive, and " + wanted)
	}
	if file, err := os.Stat(path); err == nil && file.Size() > maxWorkerBinaryBytes {
		return fmt.Errorf("it is larger than the limit of %d MiB; %s", maxWorkerBinaryBytes>>20, wanted)
	}
	binary, err := os.ReadFile(path)
	built := settingsOf(info)
	switch {
	case err != nil:
		return err
	case built["GOOS"] != "linux":
		return fmt.Errorf("it is built for %s; %s", built["GOOS"], wanted)
	case !bytes.Contains(binary, []byte(versionLine)):
		return errors.New("it is of another version; " + wanted)
	case built.commit() != tool().Commit:
		return fmt.Errorf("its commit is %s; %s", built.commit(), wanted)
	case w[built["GOARCH"]] != "":
		return fmt.Errorf("%s is for %s too; give one for each architecture", w[built["GOARCH"]], built["GOARCH"])
	default:
		w[built["GOARCH"]] = path
		return nil
	}
}
