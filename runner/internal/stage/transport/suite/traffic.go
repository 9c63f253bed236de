package suite

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"muster/schemas"
)

const (
	kib = schemas.Size(1 << 10)
	mib = kib << 10
	// stripe is what the RDMA transports align each queue pair's part of a message to.
	stripe = schemas.Size(128)
)

// Traffic is the rounds of a case: each thread sends and receives one message in each.
// It has no sizes if the test has fixed batches of its own.
type Traffic struct {
	Sizes  []schemas.Size
	Passes int
	// Cycling sends each size twice: in a buffer registered for it alone, and in one that stays registered.
	Cycling bool
	// Unaligned starts the messages at odd addresses.
	Unaligned bool
	// MaxRecvs is the most buffers that both ends of a plugin take in one receive.
	MaxRecvs int
	// Scheduler is that of every connection, in the tests of the ledger.
	Scheduler Scheduler `json:",omitzero"`
}

// Rounds yields the size of each round.
func (t Traffic) Rounds() iter.Seq[schemas.Size] {
	return func(yield func(schemas.Size) bool) {
		for round := range t.Passes * len(t.Sizes) {
			if !yield(t.Sizes[round%len(t.Sizes)]) {
				return
			}
		}
	}
}

// Unsupported says what a plugin's device lacks for a case, if anything.
func Unsupported(t schemas.TransportCase, device schemas.PluginDevice) string {
	switch {
	case t.Memory == schemas.GPUMemory && !device.GPUMemory && !device.DMABuf:
		return "the plugin takes no GPU memory"
	case t.Memory == schemas.GPUMemory && device.Offload:
		return "the plugin leaves part of a receive into GPU memory to the library's own kernels"
	case (t.Test == schemas.TestGroupedReceives || t.Test == schemas.TestTags) && device.MaxRecvs < 2:
		return fmt.Sprintf("the plugin has no grouped receives, within which alone tags count: maxRecvs is %d", device.MaxRecvs)
	case device.MaxComms < 2*t.Threads:
		return fmt.Sprintf("the case needs %d connections, and maxComms is %d", 2*t.Threads, device.MaxComms)
	}
	return ""
}

// NewTraffic returns a test's traffic, or else why it must be skipped. devices are a plugin's, at both ends.
func NewTraffic(test schemas.TransportTest, rounds int, agreement Agreement, devices []schemas.PluginDevice) (traffic Traffic, skip string) {
	if test == schemas.TestSplitThreshold && agreement.SplitThreshold == 0 {
		return traffic, "the count of queue pairs cannot be seen: " + agreement.WhyUnknown
	}
	return trafficOf(test, rounds, agreement).fittedTo(devices)
}

// fittedTo returns the traffic within the limits of the devices, or else why it cannot be.
func (t Traffic) fittedTo(devices []schemas.PluginDevice) (fitted Traffic, skip string) {
	for i, device := range devices {
		if i == 0 || device.MaxRecvs < t.MaxRecvs {
			t.MaxRecvs = max(1, device.MaxRecvs)
		}
		if slices.ContainsFunc(t.Sizes, func(size schemas.Size) bool { return device.MaxBytes > 0 && size > device.MaxBytes }) {
			return Traffic{}, fmt.Sprintf("the case sends %v, and maxP2pBytes is %v", slices.Max(t.Sizes), device.MaxBytes)
		}
	}
	return t, ""
}

func trafficOf(test schemas.TransportTest, rounds int, agreement Agreement) Traffic {
	// The second pass finds what the first has left behind.
	traffic := Traffic{Passes: 2}
	switch test {
	case schemas.TestSizeLadder:
		for size := schemas.Size(1); size <= 4*mib; size *= 2 {
			traffic.Sizes = append(traffic.Sizes, size)
		}
	case schemas.TestZeroSize:
		traffic.Sizes = []schemas.Size{0, 0, 4 * kib, 0, 64 * kib}
	case schemas.TestLarge, schemas.TestFusedLarge:
		traffic.Sizes = []schemas.Size{largeMessage}
	case schemas.TestManyRounds:
		traffic.Sizes, traffic.Passes = []schemas.Size{32 * kib}, rounds
	case schemas.TestRegistration, schemas.TestFusedRegistration:
		traffic.Sizes, traffic.Cycling = []schemas.Size{64, 4 * kib, 4*kib + 1, 64 * kib, 300 * kib, mib}, true
	case schemas.TestStripeBoundary:
		traffic.Sizes = stripeSizes(agreement)
	case schemas.TestSplitThreshold:
		traffic.Sizes = around(agreement.SplitThreshold)
	case schemas.TestFusedMixed:
		traffic.Sizes = []schemas.Size{1, mib, 64, 0, 256*kib + 3, stripe, 2 * mib, 7, 64 * kib}
	case schemas.TestFusedUnaligned:
		traffic.Sizes, traffic.Unaligned = []schemas.Size{3, 131, 1021, 4099, 65537, mib + 13}, true
	}
	return traffic
}

func around(sizes ...schemas.Size) (all []schemas.Size) {
	for _, size := range sizes {
		all = append(all, size-1, size, size+1)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// stripeSizes lie where one more queue pair gets a stripe. IB-CAST stripes only
// above its threshold, so such a place is looked for there too.
func stripeSizes(agreement Agreement) []schemas.Size {
	edges := []schemas.Size{stripe, 2 * stripe, 3 * stripe, 4 * stripe, 8 * stripe, 16 * stripe}
	if row := stripe * schemas.Size(agreement.Wiring.QueuePairs); row > 0 {
		edges = append(edges, row, agreement.SplitThreshold+row)
	}
	return around(edges...)
}

// Variables returns the variables that a test through the library needs on top of the site's.
// Some depend on the wiring, as far as that is known.
func Variables(test schemas.TransportTest, oneNode bool, agreement Agreement, site schemas.Env) schemas.Env {
	env := schemas.Env{}
	// From 2.26 on, this lets kernels of several communicators run at once without a deadlock.
	if site["NCCL_LAUNCH_ORDER_IMPLICIT"] == "" {
		env["NCCL_LAUNCH_ORDER_IMPLICIT"] = "1"
	}
	if oneNode {
		env["NCCL_P2P_DISABLE"], env["NCCL_SHM_DISABLE"] = "1", "1"
	}
	if test != schemas.TestStripeBoundary && test != schemas.TestSplitThreshold {
		return env
	}
	// A boundary is in the size that the network is given. The library would add flags
	// to a small message, and cut a larger one over channels and into quarters of a chunk.
	chunk := int64(4) << bits.Len64(uint64(slices.Max(stripeSizes(agreement))|32*kib))
	env["NCCL_P2P_LL_THRESHOLD"], env["NCCL_BUFFSIZE"] = "0", fmt.Sprint(8*chunk)
	for _, name := range []schemas.Variable{"NCCL_P2P_NET_CHUNKSIZE", "NCCL_P2P_NVL_CHUNKSIZE", "NCCL_P2P_PCI_CHUNKSIZE"} {
		env[name] = fmt.Sprint(chunk)
	}
	for _, name := range []schemas.Variable{"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_P2P_NCHANNELS", "NCCL_MAX_P2P_NCHANNELS"} {
		env[name] = "1"
	}
	return env
}
