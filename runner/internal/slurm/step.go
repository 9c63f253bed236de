package slurm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"
)

var (
	slurmSetting = regexp.MustCompile(`^(SLURMD?|SRUN|SCONTROL)_`)
	// siteSetting says where Slurm is or how to get on its network, and nothing of a step's shape.
	siteSetting = regexp.MustCompile(`^SLURM_(CONF|CONF_SERVER|JWT|SACK_\w+|CLUSTER_NAME|WORKING_CLUSTER|NODE_ALIASES|NETWORK|STEPMGR|SUBMIT_\w+)=`)
)

// shapesSteps reports whether srun may read a variable as an option. Those of
// a job describe its tasks, and would multiply, confine or relabel a step's one.
func shapesSteps(setting string) bool {
	return slurmSetting.MatchString(setting) && !siteSetting.MatchString(setting)
}

// A Step is one task on one node. It has an srun of its own, so that a node
// that dies or stops reading holds up no other.
type Step struct {
	Stdin, Stdout, Stderr *os.File
	// Wait returns how srun ended, which is how the task did if it started.
	Wait func() error

	srun *os.Process
}

// Start runs a command with all that the job has on a node, and with further variables.
func (j *Job) Start(node string, env []string, command ...string) (*Step, error) {
	args := []string{
		"--jobid=" + j.ID, "--job-name=muster", "--nodelist=" + node, "--nodes=1", "--ntasks=1",
		"--overlap", "--mem=0", "--cpu-bind=none", "--mpi=none", "--export=ALL",
	}
	// Unasked, a step gets none of an exclusive job's GPUs, and one task's share of others'.
	if devices := j.devices[node]; devices != "" {
		args = append(args, "--gres="+devices)
	}
	cmd := exec.Command("srun", append(args, command...)...)
	cmd.Env = slices.Concat(j.env, env)
	// In a session of its own it misses the terminal's Ctrl-C, on which it would kill the task.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	// Unlike the command's own pipes, these can be read after Wait.
	input, stdin, inErr := os.Pipe()
	stdout, output, outErr := os.Pipe()
	stderr, complaints, errErr := os.Pipe()
	defer closeAll(input, output, complaints)
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, complaints
		err = cmd.Start()
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, fmt.Errorf("cannot start srun: %w", err)
	}
	return &Step{Stdin: stdin, Stdout: stdout, Stderr: stderr, Wait: sync.OnceValue(cmd.Wait), srun: cmd.Process}, nil
}

// Close ends the task's input. If srun is still there after a while it is
// killed, upon which Slurm kills the step.
func (s *Step) Close(patience time.Duration) {
	closeAll(s.Stdin)
	kill := time.AfterFunc(patience, func() { _ = s.srun.Kill() })
	defer kill.Stop()
	_ = s.Wait()
	closeAll(s.Stdout, s.Stderr)
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
