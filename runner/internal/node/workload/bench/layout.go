package bench

import (
	"cmp"
	"math/bits"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// A layout is one collective at one size, as one rank sees it.
type layout struct {
	call backend.Call
	// size is the larger of the send and the receive buffer.
	size int64
	// inputs lie in the send buffer and outputs in the receive buffer. An output
	// has the tile offset of the input that it must come from.
	inputs, outputs []backend.Region
	// Where the two buffers start inside the one buffer of a call in place.
	sendInPlace, recvInPlace int64
}

// tileOffsetOf sets apart the data that each sender has for each receiver. The
// strides are less than any period, so two senders never share a tile offset.
func tileOffsetOf(sender, receiver int) int64 { return int64(sender)*1361 + int64(receiver)*2713 }

func newLayout(c schemas.Resolved, requested schemas.Size, rank, ranks int) layout {
	collective := c.Collective.Collective()
	root := *cmp.Or(c.Root, new(0))
	size, count := collective.Extent(requested, c.DataType, ranks)
	l := layout{
		call: backend.Call{Collective: collective, DataType: c.DataType, Op: c.Op, Root: root, Count: count},
		size: int64(size),
	}
	block := count * int64(c.DataType.Bytes())
	own := block * int64(rank)
	whole := []backend.Region{{Bytes: l.size}}
	isRoot := rank == root

	switch collective {
	case schemas.AllReduce:
		l.inputs, l.outputs = whole, whole
	case schemas.Reduce:
		l.inputs = whole
		if isRoot {
			l.outputs = whole
		}
	case schemas.Broadcast:
		l.outputs = whole
		if isRoot {
			l.inputs = whole
		}
	case schemas.ReduceScatter:
		l.inputs, l.outputs = whole, []backend.Region{{Bytes: block, TileOffset: own / pattern.Word}}
		l.recvInPlace = own
	case schemas.AllGather:
		l.inputs = []backend.Region{{Bytes: block, TileOffset: tileOffsetOf(rank, 0)}}
		for sender := range ranks {
			l.outputs = append(l.outputs, backend.Region{Offset: block * int64(sender), Bytes: block, TileOffset: tileOffsetOf(sender, 0)})
		}
		l.sendInPlace = own
	case schemas.Gather:
		l.addTransfers(block, rank, ranks)
		l.sendInPlace = own
	case schemas.Scatter:
		l.addTransfers(block, rank, ranks)
		l.recvInPlace = own
	default:
		l.addTransfers(block, rank, ranks)
	}
	return l
}

// addTransfers lays out a collective that amounts to sends and receives. Each
// buffer holds its peers' parts in the order of their ranks.
func (l *layout) addTransfers(block int64, rank, ranks int) {
	sends, recvs := make([]backend.Transfer, ranks), make([]backend.Transfer, ranks)
	var sent, received int64
	for peer := range ranks {
		sends[peer] = backend.Transfer{Peer: peer, Offset: sent, Bytes: l.traffic(rank, peer, block, ranks)}
		recvs[peer] = backend.Transfer{Peer: peer, Offset: received, Bytes: l.traffic(peer, rank, block, ranks)}
		sent, received = sent+sends[peer].Bytes, received+recvs[peer].Bytes
	}
	for distance := range ranks {
		if t := sends[(rank+distance)%ranks]; t.Bytes > 0 {
			l.call.Sends = append(l.call.Sends, t)
			l.inputs = append(l.inputs, backend.Region{Offset: t.Offset, Bytes: t.Bytes, TileOffset: tileOffsetOf(rank, t.Peer)})
		}
		if t := recvs[(rank+ranks-distance)%ranks]; t.Bytes > 0 {
			l.call.Recvs = append(l.call.Recvs, t)
			l.outputs = append(l.outputs, backend.Region{Offset: t.Offset, Bytes: t.Bytes, TileOffset: tileOffsetOf(t.Peer, rank)})
		}
	}
}

// traffic is how many bytes one rank sends to another.
func (l *layout) traffic(sender, receiver int, block int64, ranks int) int64 {
	distance := (receiver - sender + ranks) % ranks
	switch c := l.call; {
	case c.Collective == schemas.Gather && receiver != c.Root,
		c.Collective == schemas.Scatter && sender != c.Root,
		c.Collective == schemas.SendRecv && distance != 1%ranks:
		return 0
	case c.Collective == schemas.AllToAllV && distance > 0:
		return unevenShare(distance, ranks-1, block)
	default:
		return block
	}
}

// unevenShare is alltoallv's pattern: the blocks that alltoall would send to
// the peers are shared out in proportion 1, 3, 5... by distance. Every rank
// still sends and receives the same total, so the bus factor stays exact.
func unevenShare(distance, peers int, block int64) int64 {
	wordsUpTo := func(d int) int64 {
		high, low := bits.Mul64(uint64(block/pattern.Word), uint64(d*d))
		words, _ := bits.Div64(high, low, uint64(peers))
		return int64(words)
	}
	return (wordsUpTo(distance) - wordsUpTo(distance-1)) * pattern.Word
}
