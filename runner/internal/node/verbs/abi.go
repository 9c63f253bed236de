package verbs

// The types in this file have the layout of rdma-core's verbs.h on a 64-bit machine.
// Fields that muster does not use are padding.

// context is struct ibv_context. Posting and polling are inline functions that call these pointers.
type context struct {
	_        [96]byte
	pollCQ   uintptr
	_        [104]byte
	postSend uintptr
	postRecv uintptr
}

// deviceAttributes is struct ibv_device_attr.
type deviceAttributes struct {
	_                [144]byte
	maxReadsServed   int32
	_                [8]byte
	maxReadsInFlight int32
	_                [72]byte
}

// portAttributes is struct ibv_port_attr, with room for the fields that later releases add.
type portAttributes struct {
	state     int32
	_         int32
	activeMTU int32
	_         [22]byte
	lid       uint16
	_         [92]byte
}

// memoryRegion is struct ibv_mr.
type memoryRegion struct {
	_                   [36]byte
	localKey, remoteKey uint32
}

// queuePair is struct ibv_qp.
type queuePair struct {
	_      [52]byte
	number uint32
}

// initAttributes is struct ibv_qp_init_attr.
type initAttributes struct {
	_                             uintptr
	sendCQ, receiveCQ             uintptr
	_                             uintptr
	sends, receives               uint32
	sendSegments, receiveSegments uint32
	inlineBytes, transport, _, _  uint32
}

// pairAttributes is struct ibv_qp_attr.
type pairAttributes struct {
	state, _, pathMTU, _, _ int32
	receivePSN, sendPSN     uint32
	peerNumber, access      uint32
	_                       [20]byte

	peerGID                             [16]byte
	_                                   uint32
	gidIndex, hopLimit, trafficClass, _ uint8
	peerLID                             uint16
	serviceLevel, _, _, global          uint8
	pathPort, _                         uint8
	_                                   [32]byte

	partitionIndex               uint16
	_                            [4]byte
	readsInFlight, readsServed   uint8
	rnrTimer, port               uint8
	timeout, retries, rnrRetries uint8
	_                            [11]byte
}

// A Segment is struct ibv_sge.
type Segment struct {
	Address  uintptr
	Bytes    uint32
	LocalKey uint32
}

// A SendRequest is struct ibv_send_wr.
type SendRequest struct {
	ID       uint64
	Next     *SendRequest
	Segment  *Segment
	Segments int32
	Opcode   Opcode
	Flags    uint32
	// Immediate reaches the receiver with its bytes in this order.
	Immediate     uint32
	RemoteAddress uint64
	RemoteKey     uint32
	_             [76]byte
}

// A ReceiveRequest is struct ibv_recv_wr.
type ReceiveRequest struct {
	ID       uint64
	Next     *ReceiveRequest
	Segment  *Segment
	Segments int32
	_        int32
}

// A Completion is struct ibv_wc. If Status is not 0, only ID and VendorError are valid beside it.
type Completion struct {
	ID          uint64
	Status      int32
	_           int32
	VendorError uint32
	Bytes       uint32
	Immediate   uint32
	_           [20]byte
}

// An Opcode says what a send request does.
type Opcode int32

// The opcodes.
const (
	Write Opcode = iota
	WriteWithImmediate
	Send
	SendWithImmediate
	Read
)

// The flags of a send request.
const (
	Signalled = 2
	Inline    = 8
)
