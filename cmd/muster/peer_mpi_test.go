package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"muster/schemas"
)

// mpiPeer compiles the MPI side, and returns it with the start of an mpirun line that uses TCP.
func mpiPeer(b *testing.B) (program string, mpirun []string) {
	path := needPeer(b, peerMPIRun)
	program = filepath.Join(b.TempDir(), "peer")
	runPeer(b, filepath.Join(filepath.Dir(path), "mpicc"), "-O2", "testdata/mpi_peer.c", "-o", program)
	return program, []string{path, "--mca", "pml", "ob1", "--mca", "btl", "tcp,self"}
}

func BenchmarkStart(b *testing.B) {
	program, mpirun := mpiPeer(b)
	bed, network := networkBed(b, *peerNodes, "KexAlgorithms curve25519-sha256")
	agent := fmt.Sprintf("ssh -F /dev/null -p %d -i %s -o UserKnownHostsFile=%s -o UpdateHostKeys=no", bed.sshd.Port, bed.sshd.KeyFile, bed.sshd.KnownHosts)
	const cached, uploaded = "binary cached", "first upload"
	round := 0
	interleave([]string{cached, uploaded}, func() figures {
		// Each node has a /dev/shm of its own, so each needs its own upload.
		round++
		s := spec{
			ranks: *peerNodes, perNode: 1, run: "start_size: 8, end_size: 8, warmups: 10, iterations: 20, timeouts: {connect: 60s}",
			out: fmt.Sprint("remote_work_dir: /dev/shm/round", round),
		}
		_, first := bed.timed(s)
		_, second := bed.timed(s)
		return figures{uploaded: first, cached: second}
	}, func() figures {
		_, seconds := runPeer(b, slices.Concat(bed.wrapper, mpirun, []string{
			"--bind-to", "none", "--mca", "mpi_yield_when_idle", "1", "--mca", "plm_rsh_agent", agent, "--host", strings.Join(network.Hosts, ","), program,
		})...)
		return figures{cached: seconds, uploaded: seconds}
	}).print("s", "mpirun")
}

var (
	hostCollectives = []schemas.Collective{schemas.AllReduce, schemas.AllGather, schemas.AllToAll, schemas.Broadcast}
	hostSizes       = []schemas.Size{1 << 20, 4 << 20, 16 << 20, 64 << 20}
)

func BenchmarkHostBandwidth(b *testing.B) {
	program, mpirun := mpiPeer(b)
	// Without the malloc settings, Open MPI spends its time mapping scratch memory.
	mpirun = append(mpirun, "--mca", "btl_tcp_if_include", "lo", "-x", "MALLOC_MMAP_MAX_=0", "-x", "MALLOC_TRIM_THRESHOLD_=4000000000", "-np", "2", program)
	var names []string
	for _, collective := range hostCollectives {
		for _, size := range hostSizes {
			names = append(names, fmt.Sprint(collective, " ", size))
		}
	}
	for _, size := range hostSizes {
		mpirun = append(mpirun, fmt.Sprint(int64(size)))
	}
	bed := newBed(b)
	interleave(names, func() figures {
		o, _ := bed.timed(spec{run: "start_size: 1M, end_size: 64M, step_factor: 4, warmups: 10, iterations: 20, collectives: " + flowList(hostCollectives)})
		bandwidths := figures{}
		for _, c := range o.Cases {
			for _, row := range c.Metrics.Rows {
				// MPI's broadcast is in place.
				if (row.InPlace == 1) == (c.Resolved.Collective.Collective() == schemas.Broadcast) {
					bandwidths[fmt.Sprint(c.Resolved.Collective, " ", row.Size)] = row.AlgBW
				}
			}
		}
		return bandwidths
	}, func() figures {
		output, _ := runPeer(b, mpirun...)
		bandwidths := figures{}
		for line := range strings.Lines(output) {
			var collective string
			var bytes, microseconds float64
			if _, err := fmt.Sscan(line, &collective, &bytes, &microseconds); err == nil {
				bandwidths[fmt.Sprint(collective, " ", schemas.Size(bytes))] = bytes / microseconds / 1e3
			}
		}
		return bandwidths
	}).print("GB/s", "Open MPI")
}

func BenchmarkShapedLink(b *testing.B) {
	const gigabit = 0.125 // GB/s
	bed, network := networkBed(b, 2)
	network.Shape(b, "1gbit")
	var names []string
	link := figures{}
	for _, collective := range hostCollectives {
		names, link[string(collective)] = append(names, string(collective)), gigabit
	}
	interleave(names, func() figures {
		o, _ := bed.timed(spec{perNode: 1, run: "start_size: 32M, end_size: 32M, iterations: 5, collectives: " + flowList(hostCollectives)})
		bandwidths := figures{}
		for _, c := range o.Cases {
			// The slowest rank's time, since a sender is done while its last bytes are still on their way.
			row := c.Metrics.Rows[0]
			bandwidths[string(c.Resolved.Collective)] = row.BusBW * row.Time / row.TimeMax
		}
		return bandwidths
	}, func() figures { return link }).print("GB/s", "link")
}
