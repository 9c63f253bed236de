package schemas

import (
	"fmt"
	"strings"
)

// FabricConfig says how the RDMA links are tested.
type FabricConfig struct {
	// What to measure; by default, everything. reach always runs.
	Tests []FabricTest `json:"tests,omitempty" validate:"min=1"`
	// Which ports must reach each other: those along each rail (the default), or as a mesh every NIC and every NIC of another node.
	Reach FabricReach `json:"reach,omitempty"`
	// Where the messages of the bandwidth tests lie; host by default.
	Memory []Memory `json:"memory,omitempty" validate:"min=1"`
	// The message size of the bandwidth tests; 64 KiB by default.
	Size Size `json:"size,omitempty"`
	// How many queue pairs a bandwidth test uses between two ports; 4 by default.
	QueuePairs int `json:"queue_pairs,omitempty" validate:"min=1,max=32"`
	// How long one measurement lasts; 1s by default.
	Duration Duration `json:"duration,omitempty"`
	// How long a port waits for its peer; 10s by default.
	Timeout Duration `json:"timeout,omitempty"`
	// By test: the least Gbit/s, or the highest median latency in µs.
	Limits map[FabricTest]float64 `json:"limits,omitempty"`
	// The fraction of its rate that a port must carry one way, where no limit is given; 0.8 by default, and 0 for none.
	MinRateShare *float64 `json:"min_rate_share,omitempty" validate:"omitnil,min=0,lt=1" unit:"share"`
	// The fraction by which a port's bandwidth must lag that of its rail to be slow; 0.08 by default.
	SlowBy float64 `json:"slow_by,omitempty" validate:"min=0,lt=1" unit:"share"`
}

// FabricReach says which ports must reach each other.
type FabricReach string

// The patterns of reachability.
const (
	ReachRails FabricReach = "rails"
	ReachMesh  FabricReach = "mesh"
)

// Choices lists the valid values.
func (FabricReach) Choices() []string { return names(ReachRails, ReachMesh) }

// FabricTest is a test between two RDMA ports.
type FabricTest string

// The tests: reachability, bandwidth one way and both ways, and latency.
const (
	FabricReachable    FabricTest = "reach"
	FabricWrite        FabricTest = "write"
	FabricRead         FabricTest = "read"
	FabricSend         FabricTest = "send"
	FabricWriteBoth    FabricTest = "write_both"
	FabricReadBoth     FabricTest = "read_both"
	FabricSendBoth     FabricTest = "send_both"
	FabricWriteLatency FabricTest = "write_latency"
	FabricReadLatency  FabricTest = "read_latency"
	FabricSendLatency  FabricTest = "send_latency"
)

// FabricTests lists the tests in the order in which they run.
func FabricTests() []FabricTest {
	return []FabricTest{
		FabricReachable, FabricWrite, FabricRead, FabricSend, FabricWriteBoth, FabricReadBoth, FabricSendBoth,
		FabricWriteLatency, FabricReadLatency, FabricSendLatency,
	}
}

// Choices lists the valid values.
func (FabricTest) Choices() []string { return names(FabricTests()...) }

// Latency reports whether the test's figure is a time.
func (t FabricTest) Latency() bool { return strings.HasSuffix(string(t), "_latency") }

// BothWays reports whether both ports post at once.
func (t FabricTest) BothWays() bool { return strings.HasSuffix(string(t), "_both") }

// Unit is that of the test's figures and limit.
func (t FabricTest) Unit() string {
	if t.Latency() {
		return "µs"
	}
	return "Gbit/s"
}

// Checks of the fabric. The last two are made once for each test.
const (
	CheckFabricReach     CheckName = "fabric_reach"
	CheckFabricData      CheckName = "fabric_data"
	CheckFabricGPUMemory CheckName = "fabric_gpu_memory"
	CheckFabricBandwidth CheckName = "fabric_bandwidth"
	CheckFabricLatency   CheckName = "fabric_latency"
)

// FabricResult is what the tests of the RDMA links have found. The lists "by port" go
// through the unit's nodes in order, and through the rails of each: node × rails + rail.
type FabricResult struct {
	// The name that each rail's port has on most nodes.
	Rails []string `json:"rails"`
	// By port: its name, or "" if the node has no port on that rail.
	Ports []string `json:"ports"`
	// In the order in which they ran.
	Tests []FabricFigures `json:"tests,omitempty"`
	// The error counters that grew on some port.
	Counters []FabricCounter `json:"counters,omitempty"`
	// The first 256 faults.
	Faults []FabricFault `json:"faults,omitempty"`
	// What the measurements could not decide. With a doubt, the stage does not pass.
	Doubts []string `json:"doubts,omitempty"`
}

// FabricCase is one test on one kind of memory.
type FabricCase struct {
	Test   FabricTest `json:"test"`
	Memory Memory     `json:"memory"`
}

// String gives "write", or "write on GPU memory".
func (c FabricCase) String() string {
	if c.Memory == GPUMemory {
		return fmt.Sprint(c.Test, " on GPU memory")
	}
	return string(c.Test)
}

// FabricFigures has the results of one test.
type FabricFigures struct {
	FabricCase
	// How many rounds of pairs the search took, and how many measurements of a pair were made in all.
	Rounds int `json:"rounds"`
	Pairs  int `json:"pairs"`
	// How much of the data that arrived was compared.
	ComparedBytes Size `json:"compared_bytes"`
	// By port: its best Gbit/s or median µs with any partner, since a partner can only slow it down; for reach, 1.
	// One way, a pair's figure is that of its worse direction. Both ways, it is the sum. It is 0 if nothing was measured.
	Values []float64 `json:"values"`
	// By port, for latency: the 99th percentile and the maximum of that same measurement.
	P99 []float64 `json:"p99,omitempty"`
	Max []float64 `json:"max,omitempty"`
	// The indexes of the ports that have a part in a fault of this test.
	Failed []int `json:"failed,omitempty"`
}

// FabricCounter says how one error counter grew during the stage.
type FabricCounter struct {
	Name string `json:"name"`
	// By port.
	Grew []uint64 `json:"grew"`
}

// FabricFault is a part of the fabric that is broken or slow.
type FabricFault struct {
	FabricCase
	Check CheckName `json:"check"`
	// The port at fault, or the two ends of a link. A fault of a whole rail or an uplink has none.
	Ports []FabricPort `json:"ports,omitempty"`
	// For a link between two rails, that of the first port.
	Rail    int    `json:"rail"`
	Message string `json:"message"`
}

// FabricPort names a port.
type FabricPort struct {
	Node string `json:"node"`
	Port string `json:"port"`
}
