package slurm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"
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

// A step is one task on one node. It has an srun of its own, so that a node
// that dies or stops reading holds up no other.
type step struct {
	stdin, stdout, stderr *os.File
	// wait returns how srun ended, which is how the task did if it started.
	wait func() error

	srun *os.Process
}

// startStep runs a command on a node, with all of the job's resources there.
func (j *job) startStep(node string, command ...string) (*step, error) {
	args := []string{
		"--jobid=" + j.id, "--job-name=muster", "--nodelist=" + node, "--nodes=1", "--ntasks=1",
		"--overlap", "--mem=0", "--cpu-bind=none", "--mpi=none", "--export=ALL",
	}
	// Without --gres, a step gets none of an exclusive job's GPUs, and only one task's share in any other job.
	if devices := j.devices[node]; devices != "" {
		args = append(args, "--gres="+devices)
	}
	cmd := exec.Command("srun", append(args, command...)...)
	cmd.Env = j.env
	// A session of its own shields srun from the terminal's Ctrl-C, on which it would kill the task.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	// Unlike the command's own pipes, these can be read after Wait.
	input, stdin, inErr := os.Pipe()
	stdout, output, outErr := os.Pipe()
	stderr, errOutput, errErr := os.Pipe()
	defer closeAll(input, output, errOutput)
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, errOutput
		err = cmd.Start()
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, fmt.Errorf("cannot start srun: %w", err)
	}
	return &step{stdin: stdin, stdout: stdout, stderr: stderr, wait: sync.OnceValue(cmd.Wait), srun: cmd.Process}, nil
}

// close ends the task's input. If srun is still there after the timeout it is
// killed, upon which Slurm kills the step.
func (s *step) close(timeout time.Duration) {
	closeAll(s.stdin)
	kill := time.AfterFunc(timeout, func() { _ = s.srun.Kill() })
	defer kill.Stop()
	_ = s.wait()
	closeAll(s.stdout, s.stderr)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
