package fabric

import (
	"errors"
	"math/rand/v2"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/verbs"
)

const (
	// sendDepth is how many messages a queue pair has in flight at most, as in perftest.
	sendDepth    = 128
	receiveDepth = 512
	// batch is how many requests are posted in one call. Only the last of them is signalled.
	batch = 16
	// leastWindow is how many messages a queue pair may always have in flight.
	leastWindow = 2
	// marks counts the empty messages on a queue pair: one before the test's own, and one after them.
	marks = 2
)

// requestMemory is what the library reads and writes while a test runs. It lies outside Go's heap.
type requestMemory struct {
	rings       []rings
	completions []verbs.Completion
}

// rings has the requests of one queue pair. They are filled in before the test, and posted again and again.
type rings struct {
	sends           [sendDepth]verbs.SendRequest
	sendSegments    [sendDepth]verbs.Segment
	receives        [receiveDepth]verbs.ReceiveRequest
	receiveSegments [receiveDepth]verbs.Segment
	mark            verbs.SendRequest
}

func newRequestMemory(queuePairs int) (m requestMemory, err error) {
	if m.rings, err = dl.OffHeap[rings](queuePairs); err != nil {
		return m, err
	}
	m.completions, err = dl.OffHeap[verbs.Completion](4 * batch)
	return m, err
}

// A request's id has the queue pair's index in its upper half. The lower half
// counts the messages that the completion stands for, or is one of these.
const (
	idOfMark    = 0
	idOfReceive = 1<<32 - 1
)

// An end is a port's side of one test.
type end struct {
	Test
	layout
	area  *area
	seed  uint64
	peer  Endpoint
	queue *verbs.CompletionQueue
	lanes []lane
	// completed and marksPending add up over the lanes.
	completed, marksPending int
}

// A lane is a queue pair, and how far it has come.
type lane struct {
	*verbs.QueuePair
	*rings
	id uint64
	// These count this end's messages, and those of the peer that have taken a receive request.
	posted, completed, received int
	receivesPosted              int
	// peerMarks counts the peer's marks. The second says that it has posted peerPosted messages.
	peerMarks  int
	peerPosted uint32
}

var errNotPrepared = errors.New("the port has no test prepared")

// prepare makes new queue pairs, so that no test suffers from the state that another has left.
func (p *port) prepare(test Test) (Endpoint, error) {
	if err := p.disconnect(); err != nil {
		return Endpoint{}, err
	}
	e := &end{Test: test, layout: layoutOf(test), area: p.areas[test.Memory], seed: rand.Uint64()}
	if e.area == nil || 2*e.partBytes() > len(e.area.host) || test.QueuePairs > len(p.queues.rings) {
		return Endpoint{}, errors.New("the port was not opened for this test")
	}
	if err := e.area.offer(e.seed, e.partBytes()); err != nil {
		return Endpoint{}, err
	}
	capacity := verbs.Capacity{Sends: sendDepth + marks, Receives: marks}
	if e.takesReceives() {
		capacity.Receives = receiveDepth
	}
	if test.Latency && test.Operation != Read {
		capacity.InlineBytes = e.size
	}
	var err error
	e.queue, err = p.verbs.NewCompletionQueue(test.QueuePairs*(capacity.Sends+capacity.Receives), p.queues.completions)
	if err != nil {
		return Endpoint{}, err
	}
	p.end = e

	endpoint := Endpoint{
		GID: p.GID.Address, LID: p.verbs.LID, MTU: p.verbs.MTU, Reads: p.verbs.Reads,
		Address: uint64(e.area.address), Key: e.area.keys.Remote, Seed: e.seed,
	}
	for index := range test.QueuePairs {
		pair, err := e.queue.NewQueuePair(capacity, p.PartitionIndex)
		if err != nil {
			return Endpoint{}, err
		}
		e.lanes = append(e.lanes, lane{QueuePair: pair, rings: &p.queues.rings[index], id: uint64(index) << 32})
		endpoint.QueuePairs = append(endpoint.QueuePairs, pair.Number)
		e.fillReceives(index)
		if err := e.lanes[index].postReceives(capacity.Receives); err != nil {
			return Endpoint{}, err
		}
	}
	return endpoint, nil
}

// takesReceives reports whether each of the test's messages uses up a receive request.
func (e *end) takesReceives() bool { return e.Operation == Send || e.Latency && e.Operation == Write }

func (e *end) segment(offset int) verbs.Segment {
	return verbs.Segment{Address: e.area.address + uintptr(offset), Bytes: uint32(e.size), LocalKey: e.area.keys.Local}
}

func (e *end) fillReceives(index int) {
	l := &e.lanes[index]
	for i := range l.receives {
		// The peer's first mark takes the first request, so request i is for message i-1.
		l.receiveSegments[i] = e.segment(e.target(index, i+receiveDepth-1))
		l.receives[i] = verbs.ReceiveRequest{
			ID: l.id | idOfReceive, Next: &l.receives[(i+1)%receiveDepth], Segment: &l.receiveSegments[i], Segments: 1,
		}
	}
}

func (e *end) fillSends(index int) {
	l := &e.lanes[index]
	request := verbs.SendRequest{Segments: 1, RemoteKey: e.peer.Key}
	switch {
	case e.Operation == Read:
		request.Opcode = verbs.Read
	case e.Operation == Send:
		request.Opcode = verbs.Send
	case e.Latency:
		request.Opcode = verbs.WriteWithImmediate
	default:
		request.Opcode = verbs.Write
	}
	if l.InlineBytes >= e.size {
		request.Flags = verbs.Inline
	}
	for i := range l.sends {
		local, remote := e.source(index, i), e.target(index, i)
		if e.Operation == Read {
			local, remote = remote, local
		}
		l.sendSegments[i] = e.segment(local)
		request.Segment = &l.sendSegments[i]
		request.RemoteAddress = e.peer.Address + uint64(remote)
		request.Next = &l.sends[(i+1)%sendDepth]
		l.sends[i] = request
	}
}

func (p *port) connect(peer Endpoint) error {
	e := p.end
	if e == nil || len(peer.QueuePairs) != len(e.lanes) {
		return errNotPrepared
	}
	e.peer = peer
	for index := range e.lanes {
		e.fillSends(index)
		err := e.lanes[index].Connect(verbs.Connection{
			Route: p.RouteTo(peer.GID, peer.LID), PeerNumber: peer.QueuePairs[index],
			SendPSN: uint32(e.seed), ReceivePSN: uint32(peer.Seed),
			MTU: min(p.verbs.MTU, peer.MTU), Reads: min(p.verbs.Reads, peer.Reads), Emulated: p.emulated(),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *port) disconnect() error {
	e := p.end
	if e == nil {
		return nil
	}
	p.end = nil
	var errs []error
	for i := range e.lanes {
		errs = append(errs, e.lanes[i].Destroy())
	}
	return errors.Join(append(errs, e.queue.Destroy())...)
}

// post cuts the next requests out of the ring for the time of the call.
func (l *lane) post(count int) error {
	first, last := &l.sends[l.posted%sendDepth], &l.sends[(l.posted+count-1)%sendDepth]
	next := last.Next
	last.Next = nil
	last.ID = l.id | uint64(count)
	last.Flags |= verbs.Signalled
	err := l.PostSend(first)
	last.Next = next
	last.Flags &^= verbs.Signalled
	l.posted += count
	return err
}

func (l *lane) postReceives(count int) error {
	first, last := &l.receives[l.receivesPosted%receiveDepth], &l.receives[(l.receivesPosted+count-1)%receiveDepth]
	next := last.Next
	last.Next = nil
	err := l.PostReceive(first)
	last.Next = next
	l.receivesPosted += count
	return err
}

// postMarks sends an empty message on each queue pair, with the count of the messages before it.
func (e *end) postMarks() error {
	for i := range e.lanes {
		l := &e.lanes[i]
		l.mark = verbs.SendRequest{ID: l.id | idOfMark, Opcode: verbs.SendWithImmediate, Flags: verbs.Signalled, Immediate: uint32(l.posted)}
		if err := l.PostSend(&l.mark); err != nil {
			return err
		}
		e.marksPending++
	}
	return nil
}
