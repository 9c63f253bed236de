package suite

import (
	"strings"
	"testing"
)

func TestQueuePairsAreCountedWhateverComesBetween(t *testing.T) {
	const (
		prefix     = "n1:150:157 [0] NCCL INFO "
		created    = prefix + "NET/IB: ncclIbSenderQpsCreate: QP created: port=1 dev=0 devName=rxe0 ndevs=2 nmdevs=2 qp_num=17\n"
		connecting = prefix + "NET/IB: ncclIbConnectImpl: NCCL Dev 0 IbDev 0 Port 1 qp_num 17 mtu 5 GID 1 (0/100070AFFFF0000)\n"
		noECE      = prefix + "Call to ibv_query_ece not supported\n"
		setting    = prefix + "NCCL_IB_ECE_ENABLE set by environment to 0.\n"
	)
	connection := func(queuePairs int) string {
		return strings.Repeat(created+noECE, queuePairs) + strings.Repeat(connecting, queuePairs)
	}
	for name, test := range map[string]struct {
		log  string
		want int
	}{
		"a line after each":          {connection(4), 4},
		"a line after the first":     {created + setting + strings.Repeat(created, 3) + connecting, 4},
		"the latest connection":      {connection(4) + connection(8), 8},
		"a connection half made":     {connection(4) + created, 4},
		"no sign that all were made": {strings.Repeat(created, 8), 0},
	} {
		got := read(test.log).ConnectionInfo(0, 1).QueuePairs
		if got != test.want {
			t.Errorf("%s: got %d queue pairs, want %d", name, got, test.want)
		}
	}
}

func TestTheSchedulerIsSeenInEachOfItsWordings(t *testing.T) {
	for text, want := range map[string]bool{
		"RCCL_IB_QP_SCHED_ENABLE set to enabled":           true,
		"QP scheduler enabled":                             true,
		"RCCL_IB_QP_SCHED_ENABLE set to disabled":          false,
		"RCCL_IB_QP_SCHED_WRR_ENABLE set to enabled":       false,
		"QP scheduler disabled":                            false,
		"AINIC detected: QP scheduler disabled by default": false,
	} {
		got := read("n:1:1 [0] NCCL INFO (IB-CAST) "+text).ConnectionInfo(0, 1).Scheduled
		if got != want {
			t.Errorf("%q gives %v", text, got)
		}
	}
}
