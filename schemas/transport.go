package schemas

// TransportConfig says what `muster transport` tests.
type TransportConfig struct {
	// By default library, and plugin if one is named; on the host backend with a plugin, that alone.
	Parts []TransportPart `json:"parts,omitempty" validate:"min=1"`
	// By default all that the parts have, but those of the ledger only with `plugin.builtin: ib-cast`.
	Tests []TransportTest `json:"tests,omitempty" validate:"min=1"`
	// Each threaded test runs once with each of these counts. By default 2, 4 and 16.
	Threads []int `json:"threads,omitempty" validate:"min=1,max=64"`
	// How many rounds many_rounds has. By default 1000.
	Rounds int          `json:"rounds,omitempty" validate:"min=1,max=100000000"`
	Expect Wiring       `json:"expect,omitzero"`
	Plugin PluginConfig `json:"plugin,omitzero"`
}

// Wiring is how a live connection is built, as its log tells. What is absent is not known, or not asked for.
type Wiring struct {
	// The queue pairs of one connection.
	QueuePairs int `json:"queue_pairs,omitempty" validate:"min=1,max=1024"`
	// The physical NICs behind the connection's device; 1 if it is not fused.
	FusedNICs int `json:"fused_nics,omitempty" validate:"min=1,max=8"`
}

// PluginConfig names a net plugin, or a transport inside the collective library, to drive directly.
type PluginConfig struct {
	// The plugin's file on the nodes, or with builtin the library's. A bare name is looked for as the loader does.
	Path Path `json:"path" config:"required"`
	// The transport inside librccl or libnccl to drive. The file must export it, or still have its symbol table.
	Builtin BuiltinTransport `json:"builtin,omitempty"`
	// The version of the interface. By default the newest that the file exports.
	Version int `json:"version,omitempty" validate:"min=8,max=12"`
	// The two ranks that take part. By default rank 0 and the first of the next node, or else rank 1.
	Ranks []int `json:"ranks,omitempty"`
	// The plugin's index of the device to use.
	Device int `json:"device,omitempty" validate:"min=0"`
	// The devices to fuse. By default the first two, if the plugin can fuse them.
	Fuse []int `json:"fuse,omitempty" validate:"min=2,max=8"`
	// By default both, and on the host backend host.
	Memory []Memory `json:"memory,omitempty" validate:"min=1"`
}

// BuiltinTransport is a transport that is part of the collective library.
type BuiltinTransport string

// The built-in transports that muster can drive.
const (
	// BuiltinIB is the verbs transport of RCCL and NCCL.
	BuiltinIB BuiltinTransport = "ib"
	// BuiltinIBCast is RCCL's verbs transport with a scheduler of queue pairs.
	BuiltinIBCast BuiltinTransport = "ib-cast"
)

// Choices lists the valid values.
func (BuiltinTransport) Choices() []string { return names(BuiltinIB, BuiltinIBCast) }

// TransportPart is a way to reach a transport.
type TransportPart string

// The parts of the transport suite.
const (
	// PartLibrary goes through the collective library.
	PartLibrary TransportPart = "library"
	// PartPlugin calls a net plugin directly.
	PartPlugin TransportPart = "plugin"
)

// Choices lists the valid values.
func (TransportPart) Choices() []string { return names(PartLibrary, PartPlugin) }

// Memory is where a case's buffers are.
type Memory string

// The kinds of memory.
const (
	HostMemory Memory = "host"
	GPUMemory  Memory = "gpu"
)

// Choices lists the valid values.
func (Memory) Choices() []string { return names(HostMemory, GPUMemory) }

// TransportTest is a test of the transport suite.
type TransportTest string

// The tests of both parts.
const (
	TestSizeLadder     TransportTest = "size_ladder"
	TestZeroSize       TransportTest = "zero_size"
	TestLarge          TransportTest = "large"
	TestManyRounds     TransportTest = "many_rounds"
	TestRegistration   TransportTest = "registration"
	TestStripeBoundary TransportTest = "stripe_boundary"
	TestSplitThreshold TransportTest = "split_threshold"
)

// The tests of a plugin alone.
const (
	TestProperties          TransportTest = "properties"
	TestConnect             TransportTest = "connect"
	TestOrdering            TransportTest = "ordering"
	TestGroupedReceives     TransportTest = "grouped_receives"
	TestTags                TransportTest = "tags"
	TestReportedSizes       TransportTest = "reported_sizes"
	TestOutstandingRequests TransportTest = "outstanding_requests"
	TestFusedRegistration   TransportTest = "fused_registration"
	TestFusedMixed          TransportTest = "fused_mixed"
	TestFusedLarge          TransportTest = "fused_large"
	TestFusedUnaligned      TransportTest = "fused_unaligned"
	TestFlushNoBuffers      TransportTest = "flush_no_buffers"
	TestFlushZeroSizes      TransportTest = "flush_zero_sizes"
	TestFlushReuse          TransportTest = "flush_reuse"
	TestFlushAlternating    TransportTest = "flush_alternating"
)

// The tests of IB-CAST's token ledger, which also belong to the part `plugin`.
const (
	TestLedgerOneToken  TransportTest = "ledger_one_token"
	TestLedgerSplit     TransportTest = "ledger_split"
	TestLedgerShares    TransportTest = "ledger_shares"
	TestLedgerIsolation TransportTest = "ledger_isolation"
)

// Choices lists the valid values.
func (TransportTest) Choices() []string { return names(PartPlugin.Tests()...) }

// Tests lists the part's tests in the order in which they run.
func (p TransportPart) Tests() []TransportTest {
	shared := []TransportTest{TestSizeLadder, TestZeroSize, TestLarge, TestManyRounds, TestRegistration, TestStripeBoundary, TestSplitThreshold}
	if p == PartLibrary {
		return shared
	}
	tests := []TransportTest{TestProperties, TestConnect, TestOrdering, TestGroupedReceives, TestTags, TestReportedSizes, TestOutstandingRequests}
	return append(append(tests, shared...), TestFusedRegistration, TestFusedMixed, TestFusedLarge, TestFusedUnaligned,
		TestFlushNoBuffers, TestFlushZeroSizes, TestFlushReuse, TestFlushAlternating,
		TestLedgerOneToken, TestLedgerSplit, TestLedgerShares, TestLedgerIsolation)
}

// Checks of a case of the transport suite.
const (
	// CheckDelivery is that every call kept its contract, and every message came whole to its own buffer.
	CheckDelivery CheckName = "delivery"
	// CheckProperties is that a plugin describes its devices soundly.
	CheckProperties CheckName = "properties"
	// CheckNetwork is that the library's messages went through the network.
	CheckNetwork CheckName = "network"
	// CheckWiring is that all ranks report the same wiring, and the expected one.
	CheckWiring CheckName = "wiring"
	// CheckLedger is that every send took from IB-CAST's token ledger what it should, and that some took a token.
	CheckLedger CheckName = "ledger"
)

// TransportCase is what one case of the transport suite did and saw.
type TransportCase struct {
	Part TransportPart `json:"part"`
	Test TransportTest `json:"test"`
	// On each rank, each with a communicator or connections of its own.
	Threads int    `json:"threads"`
	Memory  Memory `json:"memory,omitempty"`
	// The variables that the suite set on top of the case's own.
	Variables Env `json:"variables,omitempty"`

	// The messages that were received and found right, and their bytes, over all ranks and threads.
	Messages int64 `json:"messages"`
	Bytes    Size  `json:"bytes"`
	// The flushes for which the plugin gave a request.
	FlushRequests int64   `json:"flush_requests,omitempty"`
	Seconds       float64 `json:"seconds"`

	// What all ranks report.
	Wiring Wiring `json:"wiring,omitzero"`
	// The size from which IB-CAST splits a message over the queue pairs.
	SplitThreshold Size `json:"split_threshold,omitempty"`
	// The names of the devices in use, such as "mlx5_0+mlx5_1".
	Devices []string `json:"devices,omitempty"`
	// From IB-CAST's scheduler log.
	Shares []QueuePairShare `json:"shares,omitempty"`
	// For the tests of IB-CAST's token ledger.
	Ledger *Ledger `json:"ledger,omitempty"`
	// The plugin as the first of its two ranks found it.
	Plugin *Plugin `json:"plugin,omitempty"`
}

// Ledger is what an audit of IB-CAST's token ledger found right.
type Ledger struct {
	// The sends after which the ledger was as it should be, over both ranks and all threads.
	Sends int64 `json:"sends"`
	// The tokens that those sends took.
	TokensTaken int64 `json:"tokens_taken"`
	// For the test `ledger_shares`: each table that was armed on the first thread of the lower rank.
	Shares []LedgerShare `json:"shares,omitempty"`
}

// LedgerShare is a table of tokens, and how the sends were shared out under it.
type LedgerShare struct {
	// The tokens that each queue pair was armed with.
	Tokens []int `json:"tokens"`
	// The tokens that each queue pair gave, over all refills.
	Taken []int `json:"taken"`
}

// QueuePairShare is the weight that IB-CAST's scheduler gave a queue pair, over a rank's connections.
type QueuePairShare struct {
	Rank      int    `json:"rank"`
	QueuePair int    `json:"queue_pair"`
	Device    string `json:"device"`
	// The mean, least and greatest of the weights logged during the case, from 0 to 1.
	Share float64 `json:"share"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
	// The mean of the logged latencies.
	LatencyUS float64 `json:"latency_us"`
}

// Plugin is a net plugin's account of itself.
type Plugin struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	// It is a transport inside the collective library.
	Builtin bool `json:"builtin,omitempty"`
	// For the test `outstanding_requests`: how many receives the plugin had to take at once.
	MaxRequests int `json:"max_requests,omitempty"`
	// Every device for the test `properties`, and otherwise the one in use.
	Devices []PluginDevice `json:"devices"`
}

// PluginDevice is a device's properties.
type PluginDevice struct {
	Index     int    `json:"index"`
	Name      string `json:"name"`
	PCIPath   string `json:"pci_path,omitempty"`
	SpeedMbps int    `json:"speed_mbps"`
	MaxComms  int    `json:"max_comms"`
	// The most buffers of one grouped receive.
	MaxRecvs int `json:"max_recvs"`
	// The largest message; 0 where the interface's version does not tell.
	MaxBytes Size `json:"max_bytes,omitempty"`
	// What it can register.
	HostMemory bool `json:"host_memory"`
	GPUMemory  bool `json:"gpu_memory"`
	DMABuf     bool `json:"dma_buf"`
	// It wants a flush after every receive.
	ForceFlush bool `json:"force_flush,omitempty"`
	// It leaves part of a receive to the library's GPU code.
	Offload bool `json:"offload,omitempty"`
	// The physical devices that it is made of.
	Members []int `json:"members,omitempty"`
}
