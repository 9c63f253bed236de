package host

import (
	"slices"

	"muster/runner/internal/node/backend"
	"muster/schemas"
)

// A group is the ranks of a collective, numbered from 0.
type group struct {
	*Backend
	members     []int
	rank, ranks int
}

func (g group) exchange(to int, out []byte, from int, in []byte) error {
	return g.mesh.exchange(g.members[to], out, g.members[from], in)
}

// smallMessage is up to where an all_reduce costs more in steps than in bytes.
const smallMessage = 32 << 10

// Prepare implements [backend.Backend].
func (b *Backend) Prepare(call backend.Call) backend.Launch {
	g := group{b, b.group, slices.Index(b.group, b.rank), len(b.group)}
	width := int64(call.DataType.Bytes())
	bytes := call.Count * width
	reducer := newReducer(call.DataType, call.Op, g.ranks)
	// blocks[r] to blocks[r+1] is rank r's share of the message.
	blocks := make([]int64, g.ranks+1)
	for r := range blocks {
		blocks[r] = bytes * int64(r)
		if call.Collective == schemas.AllReduce {
			blocks[r] = call.Count * int64(r) / int64(g.ranks) * width
		}
	}

	one := func(buffers backend.Buffers) error {
		defer g.finishCopy()
		send, recv := g.arena[buffers.Send:], g.arena[buffers.Recv:]
		switch call.Collective {
		case schemas.AllReduce:
			if bytes <= smallMessage && g.ranks > 2 {
				return g.treeAllReduce(reducer, send[:bytes], recv[:bytes])
			}
			if err := g.reduceScatter(reducer, send, recv[blocks[g.rank]:], blocks); err != nil {
				return err
			}
			return g.allGather(recv[blocks[g.rank]:blocks[g.rank+1]], recv, blocks)
		case schemas.ReduceScatter:
			return g.reduceScatter(reducer, send, recv, blocks)
		case schemas.AllGather:
			g.copyMeanwhile(recv[blocks[g.rank]:], send[:bytes])
			return g.allGather(send[:bytes], recv, blocks)
		case schemas.Broadcast:
			return g.broadcast(send[:bytes], recv[:bytes], call.Root)
		case schemas.Reduce:
			return g.reduce(reducer, send[:bytes], recv[:bytes], call.Root)
		default:
			return g.transfer(send, recv, call.Sends, call.Recvs)
		}
	}
	return func(calls []backend.Buffers) error {
		for _, buffers := range calls {
			if err := one(buffers); err != nil {
				return err
			}
			g.tracker.Called()
		}
		return nil
	}
}

// move copies, unless the call is in place.
func move(dst, src []byte) {
	if len(src) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

// around is the rank that many places on round the ring.
func (g group) around(places int) int { return ((g.rank+places)%g.ranks + g.ranks) % g.ranks }

// part returns the segment at offset at of a rank's block; it is empty past the block's end.
func part(message []byte, blocks []int64, rank int, at int64) []byte {
	end := blocks[rank+1]
	return message[min(blocks[rank]+at, end):min(blocks[rank]+at+segment, end)]
}

// reduceScatter passes each segment once round the ring, ending at its owner.
func (g group) reduceScatter(r reducer, send, recv []byte, blocks []int64) error {
	longest := blocks[g.ranks] - blocks[g.ranks-1]
	for at := int64(0); at < longest; at += segment {
		sum := r.contribution(g.scaled, part(send, blocks, g.around(-1), at))
		for step := 2; step <= g.ranks; step++ {
			own := part(send, blocks, g.around(-step), at)
			in, into := g.incoming[:len(own)], g.partial
			if err := g.exchange(g.around(1), sum, g.around(-1), in); err != nil {
				return err
			}
			if step == g.ranks {
				into = recv[at:]
			}
			sum = into[:len(own)]
			r.combine(sum, in, r.contribution(g.scaled, own))
		}
		move(recv[at:], sum)
		r.finish(recv[at:][:len(sum)])
	}
	return nil
}

// treeAllReduce reduces up a binomial tree to rank 0, and hands the result back down.
func (g group) treeAllReduce(r reducer, send, recv []byte) error {
	move(recv, r.contribution(g.scaled, send))
	in, span := g.incoming[:len(recv)], 1
	for ; span < g.ranks && g.rank&span == 0; span *= 2 {
		if g.rank+span < g.ranks {
			if err := g.exchange(0, nil, g.rank+span, in); err != nil {
				return err
			}
			r.combine(recv, recv, in)
		}
	}
	if g.rank == 0 {
		r.finish(recv)
	} else {
		// One buffer serves both ways, since the parent answers only after it has received everything.
		if err := g.exchange(g.rank-span, recv, g.rank-span, recv); err != nil {
			return err
		}
	}
	for span /= 2; span > 0; span /= 2 {
		if g.rank+span < g.ranks {
			if err := g.exchange(g.rank+span, recv, 0, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// allGather passes the blocks round the ring, starting with its own.
func (g group) allGather(out, message []byte, blocks []int64) error {
	for step := 1; step < g.ranks; step++ {
		in := message[blocks[g.around(-step)]:blocks[g.around(-step)+1]]
		if err := g.exchange(g.around(1), out, g.around(-1), in); err != nil {
			return err
		}
		out = in
	}
	return nil
}

// broadcast passes segments down a chain that starts at the root.
func (g group) broadcast(send, recv []byte, root int) error {
	for at := 0; at < len(recv); at += segment {
		end := min(at+segment, len(recv))
		if g.rank == root {
			move(recv[at:], send[at:end])
		} else if err := g.exchange(0, nil, g.around(-1), recv[at:end]); err != nil {
			return err
		}
		if g.around(1) != root {
			if err := g.exchange(g.around(1), recv[at:end], 0, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// reduce passes segments down a chain that ends at the root.
func (g group) reduce(r reducer, send, recv []byte, root int) error {
	for at := 0; at < len(send); at += segment {
		end := min(at+segment, len(send))
		sum := r.contribution(g.scaled, send[at:end])
		if g.around(-1) != root {
			in := g.incoming[:len(sum)]
			if err := g.exchange(0, nil, g.around(-1), in); err != nil {
				return err
			}
			r.combine(in, in, sum)
			sum = in
		}
		if g.rank == root {
			move(recv[at:], sum)
			r.finish(recv[at:end])
		} else if err := g.exchange(g.around(1), sum, 0, nil); err != nil {
			return err
		}
	}
	return nil
}

// transfer makes the sends and receives in pairs. Both lists start with the
// rank's transfer to itself, if it has one.
func (g group) transfer(send, recv []byte, sends, recvs []backend.Transfer) error {
	for i := range max(len(sends), len(recvs)) {
		to, out := nth(sends, i, send)
		from, in := nth(recvs, i, recv)
		if to == g.rank && len(out) > 0 {
			g.copyMeanwhile(in, out)
		} else if err := g.exchange(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}

func nth(transfers []backend.Transfer, i int, buffer []byte) (peer int, data []byte) {
	if i >= len(transfers) {
		return 0, nil
	}
	return transfers[i].Peer, buffer[transfers[i].Offset:][:transfers[i].Bytes]
}
