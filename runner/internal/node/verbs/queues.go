package verbs

import (
	"fmt"
	"math/bits"
	"unsafe"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/rdma"
)

// A CompletionQueue tells of the finished requests of some queue pairs.
type CompletionQueue struct {
	port   *Port
	handle uintptr
	poll   dl.Call
	buffer []Completion
}

// NewCompletionQueue returns a queue that Poll reads into buffer, which must come from [dl.OffHeap].
func (p *Port) NewCompletionQueue(entries int, buffer []Completion) (*CompletionQueue, error) {
	handle := p.library.createQueue(p.context, int32(entries), 0, 0, 0)
	if handle == 0 {
		return nil, p.library.lastError("creating a completion queue")
	}
	poll := dl.Symbol{Address: p.context.pollCQ}.With(handle, uintptr(len(buffer)), dl.AddressOf(&buffer[0]))
	return &CompletionQueue{port: p, handle: handle, poll: poll, buffer: buffer}, nil
}

// Poll returns the new completions, which are valid until the next call. A request that has failed is an error.
func (q *CompletionQueue) Poll() ([]Completion, error) {
	count := q.poll.Run()
	if count < 0 {
		return nil, fmt.Errorf("polling for completions failed with code %d", count)
	}
	completions := q.buffer[:count]
	for i := range completions {
		if c := &completions[i]; c.Status != 0 {
			return nil, fmt.Errorf("%s (status %d, vendor error %#x)", q.port.library.statusText(c.Status), c.Status, c.VendorError)
		}
	}
	return completions, nil
}

// Destroy must come after that of the queue's pairs.
func (q *CompletionQueue) Destroy() error {
	return errorOf("destroying a completion queue", q.port.library.destroyQueue(q.handle))
}

// A QueuePair is one end of a reliable connection.
type QueuePair struct {
	Number uint32
	// InlineBytes is the most that a request with the flag [Inline] may carry.
	InlineBytes int

	port               *Port
	handle             *queuePair
	postSend, postRecv dl.Call
	// refused is where the library names a request that it did not take. A queue pair lies in the heap, which never moves.
	refused uintptr
}

// Capacity is how many requests a queue pair holds. InlineBytes is a wish, which a device need not grant.
type Capacity struct{ Sends, Receives, InlineBytes int }

// The states of a queue pair, and the attributes that the step into each one sets.
const (
	stateInit, maskInit                     = 1, 0x39
	stateReadyToReceive, maskReadyToReceive = 2, 0x129181
	stateReadyToSend, maskReadyToSend       = 3, 0x12e01
)

// NewQueuePair returns a queue pair that takes receive requests.
func (q *CompletionQueue) NewQueuePair(capacity Capacity, partitionIndex int) (*QueuePair, error) {
	const reliableConnection = 2
	p := q.port
	attributes := initAttributes{
		sendCQ: q.handle, receiveCQ: q.handle, transport: reliableConnection, sendSegments: 1, receiveSegments: 1,
		sends: uint32(capacity.Sends), receives: uint32(capacity.Receives), inlineBytes: uint32(capacity.InlineBytes),
	}
	handle := p.library.createPair(p.domain, &attributes)
	if handle == nil && capacity.InlineBytes > 0 {
		capacity.InlineBytes = 0
		return q.NewQueuePair(capacity, partitionIndex)
	}
	if handle == nil {
		return nil, p.library.lastError("creating a queue pair")
	}
	pair := &QueuePair{Number: handle.number, InlineBytes: capacity.InlineBytes, port: p, handle: handle}
	address := uintptr(unsafe.Pointer(handle))
	pair.postSend = dl.Symbol{Address: p.context.postSend}.With(address, 0, dl.AddressOf(&pair.refused))
	pair.postRecv = dl.Symbol{Address: p.context.postRecv}.With(address, 0, dl.AddressOf(&pair.refused))

	state := pairAttributes{state: stateInit, port: p.number, partitionIndex: uint16(partitionIndex), access: localWrite | remoteAccess}
	err := errorOf("preparing a queue pair", p.library.modifyPair(handle, &state, maskInit))
	if err != nil {
		_ = pair.Destroy() // The first error says more.
		return nil, err
	}
	return pair, nil
}

// A Connection says how a queue pair reaches its peer.
type Connection struct {
	rdma.Route
	PeerNumber uint32
	// SendPSN and ReceivePSN number the first packet in each direction. Only their low 24 bits count.
	SendPSN, ReceivePSN uint32
	// MTU and Reads are what both ports allow.
	MTU, Reads int
	// Emulated says that the kernel moves the data, as with soft RoCE.
	Emulated bool
}

// ackTimeout is the exponent of the time after which a packet is sent again, in units of 4.096 µs.
func (c Connection) ackTimeout() uint8 {
	// On soft RoCE a packet can wait in queues for longer than perftest's 67 ms,
	// and the needless retries then break the connection. This gives it 1.07 s.
	if c.Emulated {
		return 18
	}
	return 14
}

// Connect makes the queue pair ready to send. On a NIC, its timers are perftest's.
func (q *QueuePair) Connect(c Connection) error {
	const psnMask = 1<<24 - 1
	attributes := pairAttributes{
		state: stateReadyToReceive, pathMTU: int32(bits.Len(uint(c.MTU)) - bits.Len(128)),
		peerNumber: c.PeerNumber, receivePSN: c.ReceivePSN & psnMask, sendPSN: c.SendPSN & psnMask,
		pathPort: q.port.number, peerLID: c.LID, serviceLevel: uint8(c.ServiceLevel),
		readsServed: uint8(c.Reads), readsInFlight: uint8(c.Reads), rnrTimer: 12, timeout: c.ackTimeout(), retries: 7, rnrRetries: 7,
	}
	if c.Global {
		attributes.global = 1
		attributes.peerGID = c.GID.As16()
		attributes.gidIndex = uint8(c.SourceIndex)
		attributes.hopLimit = 255
		attributes.trafficClass = uint8(c.TrafficClass)
	}
	modify := q.port.library.modifyPair
	if err := errorOf("finding the way to the peer", modify(q.handle, &attributes, maskReadyToReceive)); err != nil {
		return err
	}
	attributes.state = stateReadyToSend
	return errorOf("making a queue pair ready to send", modify(q.handle, &attributes, maskReadyToSend))
}

// PostSend posts a chain of requests, which must lie outside Go's heap. It allocates nothing.
func (q *QueuePair) PostSend(first *SendRequest) error {
	q.postSend.Args[1] = dl.AddressOf(first)
	return errorOf("posting a send request", q.postSend.Run())
}

// PostReceive is PostSend for receive requests.
func (q *QueuePair) PostReceive(first *ReceiveRequest) error {
	q.postRecv.Args[1] = dl.AddressOf(first)
	return errorOf("posting a receive request", q.postRecv.Run())
}

// Destroy also ends whatever the queue pair still has in flight.
func (q *QueuePair) Destroy() error {
	return errorOf("destroying a queue pair", q.port.library.destroyPair(q.handle))
}
