package worker

import (
	"reflect"
	"testing"

	"muster/runner/internal/node/backend"
)

func TestFactsAreReadFromTheLibrarysLines(t *testing.T) {
	const info = "n1:7:7 [0] NCCL INFO "
	const receive = info + "Channel 00/0 : 8[0] -> 0[0] [receive] via NET/"
	for _, test := range []struct {
		lines []string
		want  backend.LibraryFacts
	}{
		{
			[]string{info + "Using network NCCL RDMA Plugin v10", receive + "IB/0/GDRDMA", info + "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0"},
			backend.LibraryFacts{Networks: []string{"NCCL RDMA Plugin v10"}, GPUDirect: backend.GPUDirectOn},
		},
		{[]string{receive + "IB/1", receive + "IB/0/GDRDMA"}, backend.LibraryFacts{GPUDirect: backend.GPUDirectOff}},
		{
			[]string{info + "NET/IB : GPU Direct RDMA Disabled for HCA 1 'mlx5_1'"},
			backend.LibraryFacts{GPUDirect: backend.GPUDirectOff, NoGPUDirect: []string{"mlx5_1"}},
		},
		{
			[]string{
				info + "NET/Socket : GPU Direct RDMA Disabled for HCA 0 'eth0'", receive + "Socket/0",
				info + "GPU Direct RDMA Disabled for GPU 0 / HCA 3 (distance 8 > 4)",
			},
			backend.LibraryFacts{},
		},
		{
			[]string{"[2026-01-01 00:00:00] n1:7:7 [0] init.cc:9 NCCL WARN Missing iommu=pt", "n1:7:9 [0] init.cc:9 NCCL WARN Missing iommu=pt"},
			backend.LibraryFacts{Warnings: []string{"Missing iommu=pt"}},
		},
	} {
		var log libraryLog
		for _, line := range test.lines {
			log.take(line)
		}
		if got := log.facts(); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%q gives %+v", test.lines, got)
		}
	}
}
