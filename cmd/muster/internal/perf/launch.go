// Package perf has the flags, the table and the files of rccl-tests and nccl-tests, for `muster perf`.
package perf

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Arguments returns the command line without the program's name. A name such
// as all_reduce_perf stands for the command and its collective.
func Arguments(argv []string) []string {
	if collective, _, linked := strings.Cut(filepath.Base(argv[0]), "_perf"); linked && !strings.HasPrefix(collective, "muster") {
		return slices.Concat([]string{"perf", collective}, argv[1:])
	}
	return argv[1:]
}

// refuseLaunchers stops a muster that is one of several: each would run by itself, and pass.
func refuseLaunchers() error {
	// A launcher that gives no count of its processes still sets a rank above 0 in all but one.
	for _, sign := range []struct {
		variable string
		limit    int
	}{
		{"OMPI_COMM_WORLD_SIZE", 1}, {"PMI_SIZE", 1}, {"MV2_COMM_WORLD_SIZE", 1}, {"SLURM_STEP_NUM_TASKS", 1}, {"PALS_LOCAL_SIZE", 1},
		{"PMIX_RANK", 0}, {"PMI_RANK", 0}, {"PALS_RANKID", 0},
	} {
		if value, _ := strconv.Atoi(os.Getenv(sign.variable)); value > sign.limit {
			return fmt.Errorf("this is one of several processes of mpirun or srun (%s=%d), but muster starts the ranks itself.\n"+
				"Start it once, without the launcher: -g gives the ranks on each node, and --hosts, --cluster or the Slurm allocation the nodes", sign.variable, value)
		}
	}
	return nil
}
