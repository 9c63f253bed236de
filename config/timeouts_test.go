package config

import (
	"testing"
	"time"
)

func TestDefaultTimeoutsGrowWithTheRanksOfAUnit(t *testing.T) {
	const top = `rccl:
  run: {ranks_per_node: 8, collectives: [alltoall], sizes: [1G]}
  validation: {profile: smoke}
  artifacts: {output_dir: runs}
  stages: [{name: all}, {name: alone, scope: node}, {name: some, run: {num_ranks: 1024}}, {name: given, run: {timeouts: {init: 9s}}}]
`
	plan := planOf(t, top, Sources{Hosts: "n[1-1024]"}, Flags{})
	for i, want := range [][2]time.Duration{
		{30 * time.Minute, 10 * time.Minute}, {2 * time.Minute, 2 * time.Minute}, {18 * time.Minute, 216 * time.Second}, {9 * time.Second, 10 * time.Minute},
	} {
		timeouts := plan.Stages[i].Config.Run.Timeouts
		same(t, plan.Stages[i].Entry.Name, [2]time.Duration{time.Duration(timeouts.Init), time.Duration(timeouts.Progress)}, want)
	}
}
