package slurm

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"

	"muster/runner/internal/launch"
)

var (
	slurmSetting = regexp.MustCompile(`^(SLURMD?|SRUN|SCONTROL)_`)
	// siteSetting says where Slurm is or how to get on its network, and nothing of a step's shape.
	siteSetting = regexp.MustCompile(`^SLURM_(CONF|CONF_SERVER|JWT|SACK_\w+|CLUSTER_NAME|WORKING_CLUSTER|NODE_ALIASES|NETWORK|STEPMGR|SUBMIT_\w+)=`)
)

// shapesSteps reports whether srun may read a variable as an option. A job's variables
// describe the job's tasks, and would multiply, confine or relabel the single task of a step.
func shapesSteps(setting string) bool {
	return slurmSetting.MatchString(setting) && !siteSetting.MatchString(setting)
}

// startStep runs a command on a node, with all of the job's resources there. Each step has an
// srun of its own, so that a node that dies or stops reading holds up no other. Slurm kills a step whose srun is killed.
func (j *job) startStep(node string, flags []string, command ...string) (*launch.Process, error) {
	args := []string{
		"--jobid=" + j.id, "--job-name=muster", "--nodelist=" + node, "--nodes=1", "--ntasks=1",
		"--overlap", "--mem=0", "--cpu-bind=none", "--mpi=none", "--export=ALL",
	}
	// Without --gres, a step gets none of an exclusive job's GPUs, and only one task's share in any other job.
	if devices := j.devices[node]; devices != "" {
		args = append(args, "--gres="+devices)
	}
	cmd := exec.Command("srun", slices.Concat(args, flags, command)...)
	cmd.Env = j.env
	step, err := launch.StartProcess(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot start srun: %w", err)
	}
	return step, nil
}
