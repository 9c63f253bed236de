package host

import (
	"muster/runner/internal/backend"
	"muster/schemas"
)

// Prepare implements [backend.Backend].
func (b *Backend) Prepare(call backend.Call) backend.Launch {
	width := int64(call.DataType.Bytes())
	bytes := call.Count * width
	reducer := newReducer(call.DataType, call.Op, b.ranks)
	// blocks[r] to blocks[r+1] is rank r's share of the message.
	blocks := make([]int64, b.ranks+1)
	for r := range blocks {
		blocks[r] = bytes * int64(r)
		if call.Collective == schemas.AllReduce {
			blocks[r] = call.Count * int64(r) / int64(b.ranks) * width
		}
	}

	return func(sendAt, recvAt int64) error {
		send, recv := b.arena[sendAt:], b.arena[recvAt:]
		switch call.Collective {
		case schemas.AllReduce:
			if err := b.reduceScatter(reducer, send, recv[blocks[b.rank]:], blocks); err != nil {
				return err
			}
			return b.allGather(recv, blocks)
		case schemas.ReduceScatter:
			return b.reduceScatter(reducer, send, recv, blocks)
		case schemas.AllGather:
			move(recv[blocks[b.rank]:], send[:bytes])
			return b.allGather(recv, blocks)
		case schemas.Broadcast:
			return b.broadcast(send[:bytes], recv[:bytes], call.Root)
		case schemas.Reduce:
			return b.reduce(reducer, send[:bytes], recv[:bytes], call.Root)
		default:
			return b.transfer(send, recv, call.Sends, call.Recvs)
		}
	}
}

// move copies, unless the call is in place.
func move(dst, src []byte) {
	if len(src) > 0 && &dst[0] != &src[0] {
		copy(dst, src)
	}
}

// around is the rank that many places on round the ring.
func (b *Backend) around(places int) int { return ((b.rank+places)%b.ranks + b.ranks) % b.ranks }

// part returns the segment at offset at of a rank's block; it is empty past the block's end.
func part(message []byte, blocks []int64, rank int, at int64) []byte {
	end := blocks[rank+1]
	return message[min(blocks[rank]+at, end):min(blocks[rank]+at+segment, end)]
}

// reduceScatter passes each segment once round the ring, ending at its owner.
func (b *Backend) reduceScatter(r reducer, send, recv []byte, blocks []int64) error {
	longest := blocks[b.ranks] - blocks[b.ranks-1]
	for at := int64(0); at < longest; at += segment {
		sum := r.contribution(b.scaled, part(send, blocks, b.around(-1), at))
		for step := 2; step <= b.ranks; step++ {
			own := part(send, blocks, b.around(-step), at)
			in, into := b.incoming[:len(own)], b.partial
			if err := b.exchange(b.around(1), sum, b.around(-1), in); err != nil {
				return err
			}
			if step == b.ranks {
				into = recv[at:]
			}
			sum = into[:len(own)]
			r.combine(sum, in, r.contribution(b.scaled, own))
		}
		move(recv[at:], sum)
		r.finish(recv[at:][:len(sum)])
	}
	return nil
}

func (b *Backend) allGather(message []byte, blocks []int64) error {
	for step := range b.ranks - 1 {
		out, in := b.around(-step), b.around(-step-1)
		err := b.exchange(b.around(1), message[blocks[out]:blocks[out+1]], b.around(-1), message[blocks[in]:blocks[in+1]])
		if err != nil {
			return err
		}
	}
	return nil
}

// broadcast passes segments down a chain that starts at the root.
func (b *Backend) broadcast(send, recv []byte, root int) error {
	for at := 0; at < len(recv); at += segment {
		end := min(at+segment, len(recv))
		if b.rank == root {
			move(recv[at:], send[at:end])
		} else if err := b.exchange(0, nil, b.around(-1), recv[at:end]); err != nil {
			return err
		}
		if b.around(1) != root {
			if err := b.exchange(b.around(1), recv[at:end], 0, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// reduce passes segments down a chain that ends at the root.
func (b *Backend) reduce(r reducer, send, recv []byte, root int) error {
	for at := 0; at < len(send); at += segment {
		end := min(at+segment, len(send))
		sum := r.contribution(b.scaled, send[at:end])
		if b.around(-1) != root {
			in := b.incoming[:len(sum)]
			if err := b.exchange(0, nil, b.around(-1), in); err != nil {
				return err
			}
			r.combine(in, in, sum)
			sum = in
		}
		if b.rank == root {
			move(recv[at:], sum)
			r.finish(recv[at:end])
		} else if err := b.exchange(b.around(1), sum, 0, nil); err != nil {
			return err
		}
	}
	return nil
}

// transfer makes the sends and receives in pairs. Both lists start with the
// rank's transfer to itself, if it has one.
func (b *Backend) transfer(send, recv []byte, sends, recvs []backend.Transfer) error {
	for i := range max(len(sends), len(recvs)) {
		to, out := nth(sends, i, send)
		from, in := nth(recvs, i, recv)
		if to == b.rank {
			move(in, out)
		} else if err := b.exchange(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}

func nth(transfers []backend.Transfer, i int, buffer []byte) (peer int, data []byte) {
	if i >= len(transfers) {
		return -1, nil
	}
	return transfers[i].Peer, buffer[transfers[i].Offset:][:transfers[i].Bytes]
}
