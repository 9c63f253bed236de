package stress

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"

	"muster/schemas"
)

// guardBytes behind each message must stay cleared.
const guardBytes = 256

// A messageID identifies a message, and with that its content.
type messageID struct {
	// token is new for each case.
	token        string
	rank, thread int
	// serial counts the thread's messages.
	serial int
}

func (s messageID) seed() uint64 {
	hash := fnv.New64a()
	fmt.Fprintln(hash, s.rank, s.thread, s.serial, s.token)
	return hash.Sum64()
}

// word has no zero byte, so that not one byte can be missing unseen from a cleared buffer.
func word(seed uint64, index int) uint64 {
	x := (seed ^ uint64(index)) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32 | 0x0101010101010101
}

// fillFrom writes a message's content from a word on.
func fillFrom(data []byte, seed uint64, index int) {
	for ; len(data) >= 8; data, index = data[8:], index+1 {
		binary.LittleEndian.PutUint64(data, word(seed, index))
	}
	var last [8]byte
	binary.LittleEndian.PutUint64(last[:], word(seed, index))
	copy(data, last[:])
}

func (s messageID) fill(data []byte) { fillFrom(data, s.seed(), 0) }

// verify compares what was received with the message. threads is how many the sender has.
func (s messageID) verify(data []byte, threads int) error {
	var piece [4096]byte
	seed, first, wrong, cleared := s.seed(), 0, 0, 0
	for at := 0; at < len(data); at += len(piece) {
		got := data[at:min(at+len(piece), len(data))]
		want := piece[:len(got)]
		fillFrom(want, seed, at/8)
		if bytes.Equal(got, want) {
			continue
		}
		for i := range got {
			if got[i] == want[i] {
				continue
			}
			wrong++
			if wrong == 1 {
				first = at + i
			}
			if got[i] == 0 {
				cleared++
			}
		}
	}
	if wrong == 0 {
		return nil
	}
	what := "they were never written"
	if cleared < wrong {
		what = s.identify(data, first, threads)
	}
	return wrongData("wrong data in message %d from rank %d: %d of its %v, the first at byte offset %d; %s", s.serial, s.rank, wrong, schemas.Size(len(data)), first, what)
}

// identify looks for the message that the data around an offset belongs to.
func (s messageID) identify(data []byte, offset, threads int) string {
	const nearby, enough = 300, 4 // fewer bytes would match some message by chance
	got := data[offset/8*8:]
	got = got[:min(len(got), 8)]
	want := make([]byte, len(got))
	for other := (messageID{token: s.token, rank: s.rank}); other.thread < threads && len(got) >= enough; other.thread++ {
		for other.serial = max(0, s.serial-nearby); other.serial <= s.serial+nearby; other.serial++ {
			fillFrom(want, other.seed(), offset/8)
			switch {
			case !bytes.Equal(got, want):
			case other.thread != s.thread:
				return fmt.Sprintf("it was sent on another connection, by thread %d as its message %d", other.thread, other.serial)
			default:
				return fmt.Sprintf("it is stale or out of place, from message %d of this connection", other.serial)
			}
		}
	}
	return "it is damaged"
}

// verifyGuard checks memory that no receive was given.
func (s messageID) verifyGuard(guard []byte, side string) error {
	if slices.ContainsFunc(guard, func(b byte) bool { return b != 0 }) {
		return wrongData("the receive of message %d from rank %d wrote %s its buffer", s.serial, s.rank, side)
	}
	return nil
}
