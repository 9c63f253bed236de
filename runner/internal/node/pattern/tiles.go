// Package pattern makes the data that collectives are checked with.
//
// A buffer is a tile repeated, starting at some tile offset. A tile has a prime
// number of 16-byte words, so data that is displaced by whole chunks or blocks,
// whose sizes are never multiples of that prime in practice, no longer matches.
package pattern

import (
	"bytes"
	"encoding/binary"
	"math/big"

	"muster/runner/internal/node/dtype"
	"muster/schemas"
)

// Word is the unit, in bytes, of tile offsets and of the alignment of every region.
const Word = 16

// Tile names one of the three tiles.
type Tile int

// The tiles. Poison differs from Expected in every bit, so that an element
// which a collective leaves unwritten is always wrong.
const (
	Input Tile = iota
	Expected
	Poison
	tileCount
)

// Tiles is the data of one case on one rank.
type Tiles struct {
	Data [tileCount][]byte
	// Element is the width of the elements that are counted when wrong.
	Element int
	// Tolerance is by how much an element's bits, read as an integer, may be off.
	Tolerance uint64
}

// Period is the count of words in a tile. It is at least the count of ranks, so
// that each rank has a tile offset, and a turn in a reduction, of its own.
func Period(ranks int) int {
	const shortest = 4099
	period := max(shortest, ranks)
	for !big.NewInt(int64(period)).ProbablyPrime(0) {
		period++
	}
	return period
}

// NewTiles adds the poison to an input and its expected result.
func NewTiles(input, expected []byte, element int) Tiles {
	poison := make([]byte, len(expected))
	for i, b := range expected {
		poison[i] = ^b
	}
	return Tiles{Data: [tileCount][]byte{input, expected, poison}, Element: element}
}

// ForCopy returns tiles for the collectives that only move data. They are the
// same on every rank: the tile offset tells whose data a region holds.
func ForCopy(datatype schemas.DataType, ranks int) Tiles {
	tile := make([]byte, Period(ranks)*Word)
	for i := 0; i < len(tile); i += 8 {
		binary.LittleEndian.PutUint64(tile[i:], hash(i, 0))
	}
	return NewTiles(tile, tile, datatype.Bytes())
}

// ForReduction returns one rank's input and the result over all ranks.
func ForReduction(format dtype.Format, op schemas.Op, rank, ranks int) Tiles {
	period := Period(ranks)
	r := reduction{format, op, ranks}
	input, expected := make([]byte, period*format.Bytes), make([]byte, period*format.Bytes)
	for i := range period {
		own, result := r.element(i, rank)
		format.Store(input[i*format.Bytes:], own)
		format.Store(expected[i*format.Bytes:], result)
	}
	tiles := NewTiles(bytes.Repeat(input, Word/format.Bytes), bytes.Repeat(expected, Word/format.Bytes), format.Bytes)
	tiles.Tolerance = r.tolerance()
	return tiles
}

// Words is the tiles' period.
func (t Tiles) Words() int64 { return int64(len(t.Data[Input]) / Word) }

// Fill repeats a tile over dst, starting at its word tileOffset.
func (t Tiles) Fill(dst []byte, tile Tile, tileOffset int64) {
	for from := tileOffset % t.Words() * Word; len(dst) > 0; from = 0 {
		dst = dst[copy(dst, t.Data[tile][from:]):]
	}
}

// Mismatch counts wrong elements, and locates the first.
type Mismatch struct {
	Count  int64
	Offset int64
}

// Add takes in the mismatch of a part that starts at base.
func (m *Mismatch) Add(part Mismatch, base int64) {
	if part.Count > 0 && (m.Count == 0 || base+part.Offset < m.Offset) {
		m.Offset = base + part.Offset
	}
	m.Count += part.Count
}

// Compare holds got against the expected tile, starting at its word tileOffset.
func (t Tiles) Compare(got []byte, tileOffset int64) Mismatch {
	var mismatch Mismatch
	element := dtype.Format{Bytes: t.Element}
	for at, from := 0, tileOffset%t.Words()*Word; at < len(got); from = 0 {
		want := t.Data[Expected][from:]
		want = want[:min(len(want), len(got)-at)]
		if !bytes.Equal(got[at:at+len(want)], want) {
			for i := 0; i < len(want); i += t.Element {
				if a, b := element.Load(got[at+i:]), element.Load(want[i:]); max(a, b)-min(a, b) > t.Tolerance {
					mismatch.Add(Mismatch{Count: 1}, int64(at+i))
				}
			}
		}
		at += len(want)
	}
	return mismatch
}

// hash gives well-mixed bits for a position and a stream. It is fixed
// arithmetic, so every node computes the same.
func hash(position, stream int) uint64 {
	x := uint64(position+1)<<32 + uint64(stream)
	for range 3 {
		x *= 0x9e3779b97f4a7c15
		x ^= x >> 31
	}
	return x
}
