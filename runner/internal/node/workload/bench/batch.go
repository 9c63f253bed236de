package bench

import (
	"math/rand/v2"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/pattern"
)

const (
	// maxBatch is the most calls that are timed without a pause to compare their outputs.
	maxBatch = 4096
	// maxSlots bounds the tables of regions when there are very many iterations.
	maxSlots = 1024
	// sampleBytes is how much of a call's output is kept from being overwritten by
	// later calls. It is the alignment that the vendors' allocators promise.
	sampleBytes = 256
	// wordsPerSlot sets the data of each slot and round apart from the one before.
	wordsPerSlot = 997
)

// A batch is calls that are launched back to back, and placed so that afterwards
// their outputs show which of them did their work. Nothing is added between the
// calls. Every rank plans the same offsets.
type batch struct {
	calls []backend.Buffers
	// Before the calls, the outputs are poisoned and then the inputs are filled.
	inputs, outputs []backend.Region
	// starts has, for each of the outputs, where the receive buffer of its call begins.
	starts []int64
	// compared counts the calls whose whole output is among the outputs, and sampled those with a part there.
	compared, sampled int64
}

// place moves regions to a buffer and gives them the data of a slot.
func (m *measurement) place(regions []backend.Region, buffer, slot int64) []backend.Region {
	placed := make([]backend.Region, len(regions))
	for i, r := range regions {
		r.Offset += buffer
		r.TileOffset += (m.round + slot) * wordsPerSlot
		placed[i] = r
	}
	return placed
}

// expect adds outputs of the call whose receive buffer begins at recv.
func (b *batch) expect(outputs []backend.Region, recv int64) {
	b.outputs = append(b.outputs, outputs...)
	for range outputs {
		b.starts = append(b.starts, recv)
	}
}

// clip returns the parts of regions between two offsets. from must be a multiple of the word.
func clip(regions []backend.Region, from, to int64) (parts []backend.Region) {
	for _, r := range regions {
		start := max(r.Offset, from)
		end := min(r.Offset+r.Bytes, to)
		if start < end {
			skipped := (start - r.Offset) / pattern.Word
			parts = append(parts, backend.Region{Offset: start, Bytes: end - start, TileOffset: r.TileOffset + skipped})
		}
	}
	return parts
}

// planOutOfPlace takes the calls round the slots. A call that comes back to a slot
// writes a little further on than the one before it, and so leaves the front of
// that one's output as it is. The last call in each slot is compared whole.
func (m *measurement) planOutOfPlace(calls int64) *batch {
	b := &batch{}
	slots := min(m.slots, calls)
	step := min(sampleBytes, m.stride)
	laterPasses := (calls - 1) / slots
	pitch := m.stride + laterPasses*step
	front := clip(m.outputs, 0, step)
	for i := range calls {
		slot := i % slots
		send := m.sendBuffer() + slot*m.stride
		recv := m.recvBuffer() + slot*pitch + i/slots*step
		b.calls = append(b.calls, backend.Buffers{Send: send, Recv: recv})
		if i < slots {
			b.inputs = append(b.inputs, m.place(m.inputs, send, slot)...)
		}
		if i+slots >= calls || step == m.stride {
			b.expect(m.place(m.outputs, recv, slot), recv)
			b.compared++
		} else {
			b.expect(m.place(front, recv, slot), recv)
			b.sampled++
		}
	}
	return b
}

// planInPlace takes the calls round the slots of the receive buffer. Calls that
// share a slot work on each other's results, which no longer shows what each did.
// So some, chosen anew for each batch, get a slot of their own in the send buffer.
func (m *measurement) planInPlace(calls int64) *batch {
	b := &batch{}
	checkable := m.call.Collective.CheckableInPlace()
	slots := min(m.slots, calls)
	var own int64
	if checkable {
		own = min(m.capacity, calls-slots)
	}
	sharing := calls - own

	start := rand.New(rand.NewPCG(uint64(m.round), 0)).Int64N(calls)
	var ownTaken, sharedTaken int64
	var lastShared int
	for i := range calls {
		// This picks exactly own of the calls, evenly spaced.
		if (start+i)*own%calls < own {
			buffer := m.sendBuffer() + ownTaken*m.stride
			b.calls = append(b.calls, m.inPlaceAt(buffer))
			m.addInPlace(b, buffer, slots+ownTaken, true)
			b.compared++
			ownTaken++
			continue
		}
		lastShared = len(b.calls)
		b.calls = append(b.calls, m.inPlaceAt(m.recvBuffer()+sharedTaken%slots*m.stride))
		sharedTaken++
	}

	for slot := range slots {
		usedOnce := slot+slots >= sharing
		// A collective that only copies has the same result however often it is made.
		compare := checkable && (usedOnce || !m.call.Collective.Reduces())
		m.addInPlace(b, m.recvBuffer()+slot*m.stride, slot, compare)
		switch {
		case compare && usedOnce:
			b.compared++
		case compare:
			b.sampled++
		}
	}
	if slots == 1 && sharing > 1 && m.call.Collective.Reduces() {
		m.sampleTail(b, lastShared)
	}
	return b
}

// inPlaceAt gives the arguments of a call in place whose one buffer begins at an offset.
func (m *measurement) inPlaceAt(buffer int64) backend.Buffers {
	return backend.Buffers{Send: buffer + m.sendInPlace, Recv: buffer + m.recvInPlace}
}

func (m *measurement) addInPlace(b *batch, buffer, slot int64, compare bool) {
	at := m.inPlaceAt(buffer)
	b.inputs = append(b.inputs, m.place(m.inputs, at.Send, slot)...)
	if compare {
		b.expect(m.place(m.outputs, at.Recv, slot), at.Recv)
	}
}

// sampleTail moves one reduction in the only shared slot a little further on, so
// that its last elements are fresh ones. Even at the largest size, where one call
// has a slot of its own, two calls are then seen to work.
func (m *measurement) sampleTail(b *batch, call int) {
	step := min(sampleBytes, m.stride)
	at := m.inPlaceAt(m.recvBuffer() + step)
	fresh := m.stride - step
	b.calls[call] = at
	b.inputs = append(b.inputs, m.place(clip(m.inputs, fresh, m.stride), at.Send, 0)...)
	b.expect(m.place(clip(m.outputs, fresh-m.recvInPlace, m.stride), at.Recv, 0), at.Recv)
	b.sampled++
}

// offsetInCall turns the place of a wrong element into an offset in the output of its call.
func (b *batch) offsetInCall(offset int64) int64 {
	for i, r := range b.outputs {
		if offset >= r.Offset && offset < r.Offset+r.Bytes {
			return offset - b.starts[i]
		}
	}
	return 0
}
