//go:build linux

package fabric

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/node/verbs"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// A bench is one node whose two ports are each other's peers, behind the stand-in.
type bench struct {
	testing.TB
	node
	rank    *workload.Rank
	library *dl.Library
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newBench(t testing.TB) *bench {
	if _, err := os.Stat("/usr/include/infiniband/verbs.h"); err != nil {
		t.Skip("needs libibverbs-dev")
	}
	file := filepath.Join(t.TempDir(), "libibverbs.so")
	output, err := exec.Command("cc", "testdata/verbs.c", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", file).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	t.Setenv(verbs.LibraryVariable, file)
	b := &bench{TB: t, rank: &workload.Rank{Tracker: &rankstate.Tracker{}}, library: must(dl.Open(file, dl.Now))}
	setup := Setup{Size: 64 << 10, QueuePairs: 3, Ports: ByRail[Port]{0: {Device: "a", Number: 1}, 1: {Device: "b", Number: 1}}}
	if opened := must(b.open(b.rank, setup, nil)); opened.NoLibrary+opened.Ports[0].Error+opened.Ports[1].Error != "" {
		t.Fatalf("%+v", opened)
	}
	return b
}

// setMode sets the variable for C, which does not see what Go sets.
func (b *bench) setMode(mode string) {
	var setenv func(name, value string, overwrite int32) int32
	dl.Bind(&setenv, dl.Process().Optional("setenv"))
	setenv("STANDIN_VERBS", mode, 1)
	b.Cleanup(func() { setenv("STANDIN_VERBS", "", 1) })
}

// join connects the two ports, port 1 last.
func (b *bench) join(test Test) {
	test.Memory = schemas.HostMemory
	ends := must(b.prepare(b.rank, Plan{Test: test, Rails: []int{0, 1}}, nil))
	for rail := range 2 {
		connected := must(b.connect(b.rank, ByRail[Endpoint]{rail: ends[1-rail].Endpoint}, nil))
		if problem := ends[rail].Error + connected[rail].Error; problem != "" {
			b.Fatal(problem)
		}
	}
}

func (b *bench) run(test Test, bothWays bool) ByRail[Moved] {
	b.join(test)
	return must(b.move(b.rank, ByRail[Role]{0: {Active: true}, 1: {Active: bothWays}}, nil))
}

func everyTest(yield func(Test) bool) {
	for _, operation := range []Operation{Write, Read, Send} {
		bandwidth := Test{Operation: operation, Size: 1000, QueuePairs: 3, Duration: 5 * time.Millisecond, Timeout: time.Minute}
		latency := Test{Operation: operation, Latency: true, Size: 8, QueuePairs: 1, Duration: 5 * time.Millisecond, Timeout: time.Minute}
		if !yield(bandwidth) || !yield(latency) {
			return
		}
	}
}

func receiverOf(test Test) int {
	if test.Operation == Read {
		return 0
	}
	return 1
}

func TestEveryTestMovesAndChecksData(t *testing.T) {
	b := newBench(t)
	for test := range everyTest {
		moved := b.run(test, false)
		if moved[0].Error+moved[1].Error != "" || moved[0].Figure <= 0 || moved[1].Figure != 0 || moved[receiverOf(test)].Compared == 0 {
			t.Errorf("%+v: %+v", test, moved)
		}
		if test.Latency {
			continue
		}
		for _, end := range b.run(test, true) {
			if end.Error != "" || end.Figure <= 0 || end.Compared == 0 {
				t.Errorf("%+v, both ways: %+v", test, end)
			}
		}
	}
}

// The healthy run leaves its data behind, which must not pass for that of the next.
func TestChangedOrMissingDataIsFound(t *testing.T) {
	b := newBench(t)
	for test := range everyTest {
		for _, mode := range []string{"", "drop", "flip"} {
			b.setMode(mode)
			if end := b.run(test, false)[receiverOf(test)]; end.WrongData != (mode != "") {
				t.Errorf("%q, %+v: %+v", mode, test, end)
			}
		}
	}
}

func TestABrokenLinkEndsAtItsTimeout(t *testing.T) {
	b := newBench(t)
	for mode, says := range map[string]string{
		"silent": "not even an empty message got through: no answer within 300ms", "error": "retries exceeded (status 12, vendor error 0x81)",
	} {
		b.setMode(mode)
		moved := b.run(Test{Operation: Write, Size: 4096, QueuePairs: 1, Timeout: 300 * time.Millisecond}, false)
		if !strings.Contains(moved[0].Error, says) || moved[1].Error == "" || moved[0].WrongData {
			t.Errorf("%s: %+v", mode, moved)
		}
	}
}

func TestConnectionsTakeTheLibrarysPath(t *testing.T) {
	b := newBench(t)
	variables := schemas.Env{"NCCL_IB_TC": "106", "NCCL_IB_SL": "3", "NCCL_IB_PKEY": "2", "NCCL_IB_GID_INDEX": "5"}
	const mtu2048 = 4
	for _, c := range []struct {
		linkLayer, own, peer string
		index                int
		// want is the LID, service level, global flag, GID index, traffic class, last byte of the GID, MTU and partition index.
		want [8]int32
	}{
		{rdma.Ethernet, "::ffff:10.0.0.1", "::ffff:10.0.0.9", 5, [8]int32{0, 3, 1, 5, 106, 9, mtu2048, 2}},
		{rdma.InfiniBand, "fe80::1", "fe80::9", 0, [8]int32{100, 3, 0, 0, 0, 0, mtu2048, 2}},
		{rdma.InfiniBand, "fec0:0:11:1::1", "fec0:0:22:2::9", 1, [8]int32{0x22, 3, 1, 1, 106, 9, mtu2048, 2}},
	} {
		for rail, address := range []string{c.peer, c.own} {
			table := []rdma.GID{{Index: c.index, Address: netip.MustParseAddr(address)}}
			b.ports[rail].Source = rdma.ChooseSource(table, c.linkLayer, func(name schemas.Variable) string { return variables[name] })
		}
		b.join(Test{Operation: Write, Size: 4096, QueuePairs: 1})
		if got := *(*[8]int32)(b.library.Variable("last_route")); got != c.want {
			t.Errorf("to %s: got %v, want %v", c.peer, got, c.want)
		}
	}
}

func TestADMABufIsRegisteredOrTheReasonGiven(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	port := newBench(t).ports[0].verbs
	if keys, err := port.RegisterDMABuf(2, 64, 1<<20, 4096); err != nil || keys.Remote != 77 {
		t.Errorf("got %v and %v", keys, err)
	}
	if _, err := port.RegisterDMABuf(-1, 64, 1<<20, 4096); err == nil || !strings.Contains(err.Error(), "bad file descriptor") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingLibraryIsNoFaultOfAPort(t *testing.T) {
	t.Setenv(verbs.LibraryVariable, "/nowhere/libibverbs.so.1")
	opened := must((&node{}).open(&workload.Rank{Tracker: &rankstate.Tracker{}}, Setup{}, nil))
	if !strings.Contains(opened.NoLibrary, "install rdma-core") {
		t.Errorf("got %+v", opened)
	}
}

func TestEachPortGetsItsNearestGPU(t *testing.T) {
	paths := probe.PCIPaths{
		"g0": "root0/x/g0", "g1": "root0/y/g1", "g2": "root0/y/g2",
		"n0": "root0/y/n0", "n1": "root0/y/n1", "n2": "root0/x/n2",
	}
	got := assignGPUs(paths, []string{"g0", "g1", "g2"}, ByRail[Port]{0: {Device: "n0"}, 1: {Device: "n1"}, 2: {Device: "n2"}})
	if fmt.Sprint(got) != "map[0:1 1:2 2:0]" {
		t.Errorf("got %v", got)
	}
}

func TestLatenciesAreCountedAsPerftestDoes(t *testing.T) {
	var samples []float64
	for i := 999; i > 0; i-- {
		samples = append(samples, float64(i))
	}
	if got := summarize(samples); got.Figure != 499 || got.P99 != 989 || got.Max != 999 {
		t.Errorf("got %+v", got)
	}
}

// idleTransfer returns a transfer whose messages complete at once, and move nothing.
func idleTransfer(t testing.TB) *transfer {
	b := newBench(t)
	b.setMode("drop")
	b.join(Test{Operation: Write, Size: 64 << 10, QueuePairs: 1, Timeout: time.Minute})
	return &transfer{end: b.ports[0].end, deadline: time.Hour, spin: time.Hour}
}

// runFor returns how many messages it has posted and seen complete.
func (t *transfer) runFor(duration time.Duration) (Moved, int) {
	t.Duration = duration
	t.start = time.Now()
	t.now = 0
	t.completed = 0
	return must(t.measureBandwidth()), t.completed
}

func TestBandwidthCountsThePayloadAndAllocatesNothing(t *testing.T) {
	transfer := idleTransfer(t)
	moved, messages := transfer.runFor(2 * time.Millisecond)
	if want := float64(messages) * 65536 * 8 / 1e9 / transfer.now.Seconds(); moved.Figure < 0.999*want || moved.Figure > 1.001*want {
		t.Errorf("got %v Gbit/s, want %v", moved.Figure, want)
	}
	if allocations := testing.AllocsPerRun(5, func() { transfer.runFor(2 * time.Millisecond) }); allocations != 0 {
		t.Errorf("a test allocates %v times", allocations)
	}
}

func BenchmarkPostAndPoll(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	transfer := idleTransfer(b)
	b.ReportAllocs()
	total := 0
	for b.Loop() {
		_, messages := transfer.runFor(10 * time.Millisecond)
		total += messages
	}
	b.ReportMetric(float64(total)/b.Elapsed().Seconds()/1e6, "Mmessages/s")
}
