package launcher

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"muster/schemas"
)

// Slurm uses the nodes of the job in which muster was started.
var Slurm = Kind{
	Name: "slurm",
	Auto: func(request Request) bool {
		return !request.NamesNodes && inSlurmJob() && !oneOfSeveralSlurmTasks()
	},
	Allocate: readSlurmJob,
	Facts: func(record schemas.ClusterRecord) []Fact {
		return []Fact{{Label: "Slurm job", Text: record.SlurmJob}}
	},
	Reproduce: Reproduce{ClusterFile: true, Flag: true, Where: "in a Slurm job that has these nodes"},
}

const (
	slurmJobVariable   = "SLURM_JOB_ID"
	slurmNodesVariable = "SLURM_JOB_NODELIST"
)

// inSlurmJob is also true if one of the variables is missing or empty. Such a job is then
// refused, and does not turn into a run on this machine.
func inSlurmJob() bool {
	_, job := os.LookupEnv(slurmJobVariable)
	_, nodes := os.LookupEnv(slurmNodesVariable)
	return job || nodes
}

// oneOfSeveralSlurmTasks is true under `srun -N4 muster run`, and false in the single shell of `srun --pty`.
func oneOfSeveralSlurmTasks() bool {
	tasks := os.Getenv("SLURM_STEP_NUM_TASKS")
	return tasks != "" && tasks != "1" && os.Getenv("SLURM_PTY_PORT") == ""
}

func isSlurmJobID(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil && !strings.HasPrefix(text, "0")
}

func readSlurmJob(request Request) (*Allocation, error) {
	const remedy = "start muster under sbatch or salloc, or choose another --launcher"
	id := os.Getenv(slurmJobVariable)
	switch {
	case !inSlurmJob():
		return nil, fmt.Errorf("there is no Slurm allocation, since %s is not set; %s", slurmJobVariable, remedy)
	case !isSlurmJobID(id):
		return nil, fmt.Errorf("%s is %q, which is not the id of a Slurm job; %s", slurmJobVariable, id, remedy)
	case oneOfSeveralSlurmTasks():
		return nil, errors.New("srun has started several copies of muster, and each would use all nodes; start it without srun, which it calls itself")
	}
	title := "the Slurm job " + id
	list := os.Getenv(slurmNodesVariable)
	hosts, err := request.ExpandHosts(list)
	if err != nil {
		return nil, fmt.Errorf("%s has no usable list of nodes (%s: %w); %s", title, slurmNodesVariable, err, remedy)
	}
	lacks := func(outside string) string {
		return fmt.Sprintf("%s has the nodes %s, and not %s; give each host as Slurm names it", title, list, outside)
	}
	return &Allocation{ID: id, Title: title, Hosts: hosts, Lacks: lacks}, nil
}
