package stress

import (
	"iter"
	"slices"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A message is a send, and the buffer that is posted for it.
type message struct {
	bytes, tag int
	// spare is how much larger the buffer is.
	spare int
}

// A batch is messages that are under way together, the same in both directions.
type batch struct {
	// Each group is one receive.
	groups [][]message
	// rotation is the member of a group that is sent first.
	rotation int
	// misalignment moves the messages off their aligned addresses.
	misalignment int
	// fresh buffers are registered for this batch alone.
	fresh bool
	// allPosted has nothing polled until everything is posted.
	allPosted bool
	// flush asks for flushes even where the memory needs none.
	flush bool
	// emptyFlush, if set, comes first, with so many buffers of size 0.
	emptyFlush *int
}

// layout gives the offsets of the messages, in the order of the groups, and the memory that they take.
func (b batch) layout() (offsets []int, span int) {
	const alignment = 256
	for _, group := range b.groups {
		for _, m := range group {
			offsets = append(offsets, span+b.misalignment)
			span += (b.misalignment + m.bytes + m.spare + guardBytes + alignment - 1) / alignment * alignment
		}
	}
	return offsets, span
}

// singles gives each size a receive of its own.
func singles(sizes ...int) (b batch) {
	for _, size := range sizes {
		b.groups = append(b.groups, []message{{bytes: size}})
	}
	return b
}

// group has messages that differ in size and tag.
func group(members, spare int) (messages []message) {
	for i := range members {
		messages = append(messages, message{bytes: 1000 + 131*i, tag: 7 + 3*i, spare: spare})
	}
	return messages
}

// A batchList is a test's batches, and the memory that the largest takes.
type batchList struct {
	batches iter.Seq[batch]
	span    int
}

func newBatchList(request suite.Request, maxRequests int) batchList {
	s := batchList{batches: batchesOf(request.Traffic)}
	if request.Traffic.Sizes == nil {
		s.batches = slices.Values(fixedBatches(request.Test, min(request.Traffic.MaxRecvs, netplugin.MaxGrouped), maxRequests))
	}
	// The passes of the traffic are alike, and may be millions.
	sample := s.batches
	request.Traffic.Passes = 1
	if request.Traffic.Sizes != nil {
		sample = batchesOf(request.Traffic)
	}
	for b := range sample {
		_, span := b.layout()
		s.span = max(s.span, span)
	}
	return s
}

func batchesOf(traffic suite.Traffic) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		for size := range traffic.Rounds() {
			b := singles(int(size))
			if traffic.Unaligned {
				b.misalignment = int(size)%61 | 1
			}
			fresh := b
			fresh.fresh = true
			if traffic.Cycling && !yield(fresh) || !yield(b) {
				return
			}
		}
	}
}

func fixedBatches(test schemas.TransportTest, maxRecvs, maxRequests int) (batches []batch) {
	switch test {
	case schemas.TestOrdering:
		// Only the order tells the first ones apart. Among the others, a small one could overtake.
		return slices.Repeat([]batch{singles(slices.Repeat([]int{8192}, 8)...), singles(1<<20, 8, 256<<10, 1, 0, 64<<10, 128, 4)}, 4)
	case schemas.TestGroupedReceives:
		for members := 2; members <= maxRecvs; members++ {
			batches = append(batches, batch{groups: [][]message{group(members, 0), group(1, 0), group(members, 0)}})
		}
	case schemas.TestTags:
		alike := group(maxRecvs, 0)
		for i := range alike {
			alike[i].bytes = 4096
		}
		for rotation := range maxRecvs {
			batches = append(batches, batch{groups: [][]message{alike, group(maxRecvs, 0)}, rotation: rotation})
		}
	case schemas.TestReportedSizes:
		for _, size := range []int{1, 0, 127, 4096, 65537, 1 << 20} {
			batches = append(batches, batch{groups: [][]message{{{bytes: size, spare: 1}}, {{bytes: size, spare: 128 << 10}}, {{bytes: size}}}})
		}
		batches = append(batches, batch{groups: [][]message{group(maxRecvs, 4096)}})
	case schemas.TestOutstandingRequests:
		// Twice, since the first must give every request back.
		return slices.Repeat([]batch{{groups: slices.Repeat([][]message{group(maxRecvs, 0)}, maxRequests), allPosted: true}}, 2)
	case schemas.TestConnect:
		return []batch{singles(4096)}
	default:
		return flushes(test, maxRecvs)
	}
	return batches
}

func flushes(test schemas.TransportTest, maxRecvs int) (batches []batch) {
	// More than any known pool of requests holds, so that each is used again.
	rounds := 300
	if test == schemas.TestFlushAlternating {
		rounds = 1000
	}
	for round := range rounds {
		b := singles(4096)
		switch test {
		case schemas.TestFlushNoBuffers:
			b.emptyFlush = new(0)
		case schemas.TestFlushZeroSizes:
			b.emptyFlush = new(1 + round%maxRecvs)
		case schemas.TestFlushAlternating:
			b.emptyFlush = new(round % 2)
		default:
			b = singles(slices.Repeat([]int{4096}, 1+round%4)...)
		}
		b.flush = true
		batches = append(batches, b)
	}
	return batches
}
