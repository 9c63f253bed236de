package suite

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"muster/schemas"
)

func read(text string) *Log {
	var log Log
	for line := range strings.SplitSeq(text, "\n") {
		log.Take(line)
	}
	return &log
}

// Two threads connect at once, each with 3 queue pairs, after a connection that had 2.
const verbsLog = `n:7:7 [0] NCCL INFO NET/IB : Made virtual device [0] name=mlx5_0 speed=400000 ndevs=1 rail=0 plane=0
n:7:7 [0] NCCL INFO NET/IB : Made virtual device [8] name=mlx5_0+mlx5_1 speed=800000 ndevs=2 rail=0 plane=0
n:7:7 [0] NCCL INFO Channel 00/0 : 3[3] -> 11[3] [send] via NET/IB/0/GDRDMA
n:7:8 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=1
n:7:8 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=2
n:7:8 [0] NCCL INFO NET/IB: ncclIbConnect: NCCL Dev 0 IbDev 0 Port 1 qp_num 1 mtu 5 GID 1
n:7:7 [0] NCCL INFO Channel 04/1 : 3[3] -> 11[3] [send] via NET/IB/8(2)/GDRDMA/Shared
n:7:7 [0] NCCL INFO Channel 05/1 : 3[3] -> 4[4] via P2P/CUMEM
n:7:8 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=3
n:7:9 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=4
n:7:9 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=5
n:7:8 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=6
n:7:9 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=7
n:7:9 [0] NCCL INFO NET/IB: ncclIbConnect: NCCL Dev 8 IbDev 0 Port 1 qp_num 4 mtu 5 GID 1
n:7:8 [0] NCCL INFO NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 qp_num=8
n:7:8 [0] NCCL INFO NET/IB: ncclIbConnect: NCCL Dev 8 IbDev 0 Port 1 qp_num 3 mtu 5 GID 1
n:7:8 [0] NCCL INFO NET/IB: ncclIbReceiverQpsCreateToRts: QP created: port=1 dev=0 qp_num=9
n:7:8 [0] NCCL INFO NET/IB: ncclIbReceiverQpsCreateToRts: Flush QP created: port=1 dev=0 qp_num=10
n:7:7 [0] NCCL INFO NCCL_IB_QPS_PER_CONNECTION set by environment to 16.
n:7:7 [0] NCCL INFO NCCL_IB_SPLIT_DATA_ON_QPS set by environment to 0.`

func TestLogTellsOfTheLiveConnection(t *testing.T) {
	log := read(verbsLog)
	for peer, want := range map[int]ConnectionInfo{
		11: {Path: "NET", Device: "mlx5_0+mlx5_1", Wiring: schemas.Wiring{QueuePairs: 3, FusedNICs: 2}},
		4:  {Path: "P2P", Wiring: schemas.Wiring{QueuePairs: 3}},
		5:  {Wiring: schemas.Wiring{QueuePairs: 3}},
	} {
		if got := log.ConnectionInfo(3, peer); got != want {
			t.Errorf("to rank %d: got %+v, want %+v", peer, got, want)
		}
	}
}

const schedulerLog = `comm 0x1: num qp's 2 ndevs 1
  qp[00]: dev[0]=ionic_0 (ibDev 0): minW=0.1000 curW=0.2500 maxW=0.9000 lat=1.00us
  qp[01]: dev[0]=ionic_0 (ibDev 0): minW=0.1000 curW=0.7500 maxW=0.9000 lat=2.00us
comm 0x2: num qp's 2 ndevs 1
  qp[00]: dev[0]=ionic_0 (ibDev 0): minW=0.1000 curW=0.7500 maxW=0.9000 lat=4.00us
  qp[01]: dev[0]=ionic_0 (ibDev 0): minW=0.1000 curW=0.2`

func TestSharesPassOverALineHalfWritten(t *testing.T) {
	want := []schemas.QueuePairShare{
		{Rank: 5, QueuePair: 0, Device: "ionic_0", Share: 0.5, Min: 0.25, Max: 0.75, LatencyUS: 2.5},
		{Rank: 5, QueuePair: 1, Device: "ionic_0", Share: 0.75, Min: 0.75, Max: 0.75, LatencyUS: 2},
	}
	if got := Shares(5, schedulerLog); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

// Whatever a library prints must neither stop the worker nor make a report that cannot be sent.
func FuzzLog(f *testing.F) {
	f.Add(verbsLog)
	f.Add(schedulerLog)
	f.Add("NCCL INFO Max Nqps=9999\n NCCL INFO (IB-CAST) RCCL_IB_QP_SCHED_SPLIT_DATA_MIN set to 999999999 bytes")
	f.Fuzz(func(t *testing.T, text string) {
		result := LogReading{Connection: read(text).ConnectionInfo(3, 11), Shares: Shares(0, text)}
		if _, err := json.Marshal(result); err != nil {
			t.Fatal(err)
		}
		agreement := Agree([]RankLog{{ConnectionInfo: result.Connection}})
		if traffic, _ := NewTraffic(schemas.TestSplitThreshold, 1, agreement, nil); slices.ContainsFunc(traffic.Sizes, func(size schemas.Size) bool { return size < 0 }) {
			t.Fatalf("got the sizes %v", traffic.Sizes)
		}
	})
}

func TestAThresholdIsOneThatEveryRankHas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logs := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (w RankLog) {
			w.QueuePairs = rapid.SampledFrom([]int{4, 4, 4, 2, 0}).Draw(t, "queue pairs")
			w.SplitDataMin = rapid.SampledFrom([]schemas.Size{0, 0, 65536, 1000}).Draw(t, "least")
			return w
		}), 2, 3).Draw(t, "logs")
		own := func(w RankLog) [2]int {
			if w.SplitDataMin == 1000 {
				return [2]int{w.QueuePairs, 1000}
			}
			return [2]int{w.QueuePairs, 65536}
		}
		first := own(logs[0])
		var want []schemas.Size
		if threshold := schemas.Size(first[0] * first[1]); threshold > 0 && !slices.ContainsFunc(logs, func(w RankLog) bool { return own(w) != first }) {
			want = []schemas.Size{threshold - 1, threshold, threshold + 1}
		}
		if traffic, skip := NewTraffic(schemas.TestSplitThreshold, 1, Agree(logs), nil); !slices.Equal(traffic.Sizes, want) || (skip == "") != (want != nil) {
			t.Fatalf("got %v and the reason %q, want %v", traffic.Sizes, skip, want)
		}
	})
}

func TestTrafficFitsBothDevices(t *testing.T) {
	devices := []schemas.PluginDevice{{MaxRecvs: 8}, {MaxRecvs: 3, MaxBytes: 8 * mib}}
	if traffic, skip := NewTraffic(schemas.TestSizeLadder, 1, Agreement{}, devices); traffic.MaxRecvs != 3 || skip != "" {
		t.Errorf("got %+v, %q", traffic, skip)
	}
	if _, skip := NewTraffic(schemas.TestLarge, 1, Agreement{}, devices); skip != "the case sends 16 MiB, and maxP2pBytes is 8 MiB" {
		t.Errorf("got %q", skip)
	}
}

func TestLedgerIsAuditedOnlyWhereAskedFor(t *testing.T) {
	for _, test := range []struct {
		builtin schemas.BuiltinTransport
		tests   []schemas.TransportTest
		want    int
	}{
		{"", nil, 0},
		{schemas.BuiltinIB, nil, 0},
		{schemas.BuiltinIBCast, nil, 4 * 3},
		{schemas.BuiltinIBCast, []schemas.TransportTest{schemas.TestTags}, 0},
		{"", []schemas.TransportTest{schemas.TestLedgerSplit}, 3},
	} {
		cases := selectedCases(schemas.TransportConfig{
			Parts: []schemas.TransportPart{schemas.PartLibrary, schemas.PartPlugin}, Tests: test.tests, Threads: []int{2, 4, 16},
			Plugin: schemas.PluginConfig{Builtin: test.builtin, Memory: []schemas.Memory{schemas.HostMemory, schemas.GPUMemory}},
		})
		audits := slices.DeleteFunc(cases, func(c schemas.TransportCase) bool { return !AuditsLedger(c.Test) })
		if len(audits) != test.want {
			t.Errorf("%+v: got %d cases", test, len(audits))
		}
	}
}

func TestLedgerTrafficTakesATokenOrIsSkipped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheduler := Scheduler{
			QueuePairs:     rapid.IntRange(1, 128).Draw(t, "queue pairs"),
			TakesTokens:    rapid.Bool().Draw(t, "takes tokens"),
			Splits:         rapid.Bool().Draw(t, "splits"),
			SplitThreshold: schemas.Size(rapid.IntRange(0, 32<<20).Draw(t, "threshold")),
		}
		c := schemas.TransportCase{Test: rapid.SampledFrom(ledgerTests()).Draw(t, "test"), Threads: 2}
		traffic, skip := NewLedgerTraffic(c, scheduler, nil)
		if skip != "" {
			return
		}
		smallest, largest := slices.Min(traffic.Sizes), slices.Max(traffic.Sizes)
		if !scheduler.TakesTokens || scheduler.QueuePairs == 1 || smallest < 0 || scheduler.IsSplit(smallest) {
			t.Fatalf("no token would be taken of %v", traffic.Sizes)
		}
		if scheduler.IsSplit(largest) != (c.Test == schemas.TestLedgerSplit) || 2*2*largest > BufferBytes(c) {
			t.Fatalf("got the sizes %v", traffic.Sizes)
		}
	})
}
