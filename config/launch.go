package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"muster/schemas"
)

// A Launcher is a way to start the workers.
type Launcher string

// The launchers. Load replaces LauncherAuto, or none, with one of the others.
const (
	LauncherAuto  Launcher = "auto"
	LauncherLocal Launcher = "local"
	LauncherSSH   Launcher = "ssh"
	LauncherSlurm Launcher = "slurm"
)

// Choices lists the valid values.
func (Launcher) Choices() []string {
	return []string{string(LauncherAuto), string(LauncherLocal), string(LauncherSSH), string(LauncherSlurm)}
}

// Launch says how the workers are started.
type Launch struct {
	Launcher Launcher
	// WorkerBinaries are files of this build of muster for Linux, by GOARCH.
	WorkerBinaries map[string]string
	// AllowSharedNodes turns on the cluster's setting of that name.
	AllowSharedNodes bool
	// SlurmJob is the id of the allocation. Load sets it.
	SlurmJob string

	// allocated are the job's nodes, in Slurm's order.
	allocated []string
}

const jobVariable, nodesVariable = "SLURM_JOB_ID", "SLURM_JOB_NODELIST"

// chooseLauncher settles the launcher, before the cluster is read.
func chooseLauncher(sources Sources) error {
	launch, named := sources.Launch, sources.ClusterFile != "" || sources.Hosts != ""
	if launch.Launcher == "" || launch.Launcher == LauncherAuto {
		switch {
		case named:
			launch.Launcher = LauncherSSH
		case inAllocation() && !oneOfSeveralTasks():
			launch.Launcher = LauncherSlurm
		default:
			launch.Launcher = LauncherLocal
		}
	}
	switch launcher := launch.Launcher; {
	case launcher == LauncherSlurm:
		return launch.readAllocation()
	case launcher == LauncherSSH && !named:
		return errors.New("--launcher ssh needs nodes; give --cluster or --hosts")
	case launcher == LauncherLocal && named:
		return errors.New("--launcher local runs on this machine alone; leave out --cluster and --hosts, or choose another launcher")
	case launcher == LauncherLocal && sources.Local && runtime.GOOS != "linux":
		return errors.New("workers run only on Linux; give --cluster or --hosts, and --worker-binary with the Linux build of this muster")
	case launcher != LauncherSSH && launcher != LauncherLocal:
		return fmt.Errorf("--launcher: %q is not a launcher; %s", launcher, suggest(string(launcher), launcher.Choices()))
	}
	return nil
}

// inAllocation also takes half of one, or an empty one, so that it is refused
// and does not turn into a run on this machine.
func inAllocation() bool {
	_, job := os.LookupEnv(jobVariable)
	_, nodes := os.LookupEnv(nodesVariable)
	return job || nodes
}

// oneOfSeveralTasks tells `srun -N4 muster run` from the one shell of `srun --pty`.
func oneOfSeveralTasks() bool {
	tasks := os.Getenv("SLURM_STEP_NUM_TASKS")
	return tasks != "" && tasks != "1" && os.Getenv("SLURM_PTY_PORT") == ""
}

var jobID = regexp.MustCompile(`^[1-9][0-9]*$`)

func (l *Launch) readAllocation() (err error) {
	const remedy = "start muster under sbatch or salloc, or choose another --launcher"
	l.SlurmJob = os.Getenv(jobVariable)
	switch {
	case !inAllocation():
		return errors.New("there is no Slurm allocation, since " + jobVariable + " is not set; " + remedy)
	case !jobID.MatchString(l.SlurmJob):
		return fmt.Errorf("%s is %q, which is not the id of a Slurm job; %s", jobVariable, l.SlurmJob, remedy)
	case oneOfSeveralTasks():
		return errors.New("srun has started several copies of muster, and each would use all nodes; start it without srun, which it calls itself")
	}
	if l.allocated, err = expandHosts(os.Getenv(nodesVariable), maxNodes); err != nil {
		return fmt.Errorf("the Slurm job %s has no usable list of nodes (%s: %w); %s", l.SlurmJob, nodesVariable, err, remedy)
	}
	return nil
}

// keepAllocated leaves those nodes that the job has. A cluster file may describe
// a whole site, but --hosts asks for each of its nodes.
func (l Launch) keepAllocated(d *document, nodes []schemas.Node, all bool) []schemas.Node {
	allocated := map[string]bool{}
	for _, name := range l.allocated {
		allocated[name] = true
	}
	var outside []string
	nodes = slices.DeleteFunc(nodes, func(node schemas.Node) bool {
		if !allocated[node.Host] {
			outside = append(outside, node.Host)
		}
		return !allocated[node.Host]
	})
	if len(outside) > 0 && (all || len(nodes) == 0) {
		d.failf("", "the Slurm job %s has the nodes %s, and not %s; give each host as Slurm names it",
			l.SlurmJob, os.Getenv(nodesVariable), strings.Join(outside[:min(len(outside), 8)], ", "))
	} else if len(outside) > 0 && len(d.problems) == 0 {
		d.file += " within the Slurm job " + l.SlurmJob // as a count of its nodes names it
	}
	return nodes
}
