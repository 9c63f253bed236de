package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A job is an allocation that was running when it was opened.
type job struct {
	id  string
	env []string
	// devices holds, by node, the --gres value that asks for all of the job's devices there.
	devices map[string]string
}

// openJob looks a job up. Its steps get the given environment without Slurm's own settings.
func openJob(ctx context.Context, id string, environ []string) (*job, error) {
	j := &job{id: id, env: slices.DeleteFunc(slices.Clone(environ), shapesSteps), devices: map[string]string{}}
	record, err := j.record(ctx)
	if err != nil {
		return nil, err
	}
	if ending := endingOf(record); ending != "" {
		return nil, fmt.Errorf("the Slurm job %s is %s; start muster in a job that is running", id, ending)
	}
	for request, lists := range devicesOf(record) {
		nodes, err := j.scontrol(ctx, "show", "hostnames", strings.Join(lists, ","))
		if err != nil {
			return nil, err
		}
		for node := range strings.FieldsSeq(nodes) {
			j.devices[node] = request
		}
	}
	return j, nil
}

// ending says how the job is ending, such as "TIMEOUT". It is empty while the
// job goes on, and if Slurm does not tell.
func (j *job) ending(ctx context.Context) string {
	record, err := j.record(ctx)
	if err != nil {
		return ""
	}
	return endingOf(record)
}

// address returns where a node's slurmd listens: a name or an IP address.
func (j *job) address(ctx context.Context, node string) string {
	record, _ := j.scontrol(ctx, "--oneliner", "show", "node", node) // a site may hide its nodes
	return cmp.Or(field(record, "NodeAddr"), node)
}

func (j *job) record(ctx context.Context) (string, error) {
	records, err := j.scontrol(ctx, "--oneliner", "--details", "show", "job", j.id)
	if err != nil {
		return "", err
	}
	// The id of an array's last task, or of a heterogeneous job, brings up all of its parts.
	for record := range strings.SplitSeq("\n"+records, "\nJobId=") {
		if strings.HasPrefix(record, j.id+" ") {
			return record, nil
		}
	}
	return "", fmt.Errorf("scontrol does not show the job %s; start muster in a job that is running", j.id)
}

func (j *job) scontrol(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "scontrol", args...)
	cmd.Env = j.env
	cmd.WaitDelay = 100 * time.Millisecond
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.String(), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("scontrol is not in PATH; add Slurm's commands to it, or choose another --launcher")
	case errors.Is(ctx.Err(), context.Canceled):
		return "", errors.New("interrupted while waiting for Slurm's controller")
	case ctx.Err() != nil:
		return "", fmt.Errorf("no answer about the job %s from Slurm's controller in time (timeouts.connect); try `scontrol ping`", j.id)
	default:
		return "", fmt.Errorf("scontrol fails for the job %s (%s); start muster in a job that is running", j.id,
			cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
}

func field(record, name string) string {
	_, rest, _ := strings.Cut(record, " "+name+"=")
	value, _, _ := strings.Cut(rest, " ")
	return strings.TrimSpace(value)
}

// jobState matches two fields together, because the job's name comes before them and may hold any text.
var jobState = regexp.MustCompile(` JobState=([A-Z_]+) Reason=(\S+)`)

func endingOf(record string) string {
	match := jobState.FindStringSubmatch(record)
	switch {
	case match == nil || slices.Contains([]string{"RUNNING", "CONFIGURING", "RESIZING", "SIGNALING", "SUSPENDED", "STOPPED"}, match[1]):
		return ""
	case match[2] == "None":
		return match[1]
	default:
		return match[1] + ", " + match[2]
	}
}

var (
	// As in "Nodes=n[1-2] CPU_IDs=0-7 Mem=800 GRES=gpu:a100:4(IDX:0-3),nic:2(IDX:0,2)".
	nodeShare = regexp.MustCompile(`\sNodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)`)
	device    = regexp.MustCompile(`(?:^|,)([^:,()]+)(?::[^:,()]+|:\(null\))?:([0-9]{1,9})\(IDX:[^)]*\)`)
)

// devicesOf returns lists of nodes, by the --gres value for their devices. The value
// names no device types, because Slurm refuses those unless the job was submitted with them.
func devicesOf(record string) map[string][]string {
	lists := map[string][]string{}
	for _, share := range nodeShare.FindAllStringSubmatch(record, -1) {
		counts := map[string]int{}
		for _, match := range device.FindAllStringSubmatch(share[2], -1) {
			count, _ := strconv.Atoi(match[2])
			counts[match[1]] += count
		}
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprint(name, ":", counts[name]))
		}
		if request := strings.Join(parts, ","); request != "" {
			lists[request] = append(lists[request], share[1])
		}
	}
	return lists
}
