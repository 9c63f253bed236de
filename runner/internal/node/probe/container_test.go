package probe

import (
	"testing"
	"testing/fstest"

	"muster/schemas"
)

func TestAContainerHasOnlyTheDevicesThatItCanOpen(t *testing.T) {
	node := Node{NICs: []schemas.NIC{{Device: "mlx5_0"}, {Device: "mlx5_1"}}}
	node.WithholdNICs(fstest.MapFS{
		"sys/class/infiniband_verbs/uverbs3/ibdev": {Data: []byte("mlx5_0\n")},
		"sys/class/infiniband_verbs/uverbs0/ibdev": {Data: []byte("mlx5_1\n")},
		"dev/infiniband/uverbs0":                   {},
	})
	if len(node.NICs) != 1 || node.NICs[0].Device != "mlx5_1" || len(node.WithheldNICs) != 1 {
		t.Errorf("got %+v", node)
	}
}

func TestOOMKillsAreThoseOfTheNearestCgroup(t *testing.T) {
	for version, root := range map[string]fstest.MapFS{
		"v1 in a container": {
			"proc/self/cgroup":                        {Data: []byte("4:memory:/kubepods/pod1/c\n")},
			"sys/fs/cgroup/memory/memory.oom_control": {Data: []byte("oom_kill_disable 0\nunder_oom 0\noom_kill 2\n")},
		},
		"v2": {
			"proc/self/cgroup":                     {Data: []byte("0::/job/step\n")},
			"sys/fs/cgroup/job/step/memory.events": {Data: []byte("oom 5\noom_kill 2\noom_group_kill 0\n")},
			"sys/fs/cgroup/job/memory.events":      {Data: []byte("oom_kill 9\n")},
		},
	} {
		if got := OOMKills(root); got != 2 {
			t.Errorf("%s: got %d", version, got)
		}
	}
}
