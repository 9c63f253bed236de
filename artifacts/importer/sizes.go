package importer

import (
	"cmp"
	"math/bits"
	"slices"

	"muster/schemas"
)

// A rounding says how far below its requested size a row's size may lie. That
// has varied: a rank's block has been whole elements, 4 elements or 16 bytes.
type rounding struct {
	collective schemas.Collective
	width      schemas.Size
	// blocks is how many a message is cut into.
	blocks schemas.Size
	// units are the bytes that a block may have been rounded to, ascending.
	units []schemas.Size
}

func newRounding(collective schemas.Collective, datatype schemas.DataType, ranks int, readings []reading) rounding {
	r := rounding{collective: collective, width: schemas.Size(datatype.Bytes()), blocks: 1}
	if collective.PerRank() {
		r.blocks = schemas.Size(max(1, ranks))
		if last := readings[len(readings)-1]; ranks == 0 && last.count > 0 {
			r.blocks = max(1, min(last.size/r.width/schemas.Size(last.count), mostRanks))
		}
		r.units = []schemas.Size{4 * r.width, 16}
	}
	r.units = append(r.units, r.width)
	slices.Sort(r.units)
	return r
}

// gives reports whether some release rounds requested to size.
func (r rounding) gives(requested, size schemas.Size) bool {
	// Each vendor's alltoallv has a pattern of its own, and prints the size of that.
	return r.collective == schemas.AllToAllV ||
		slices.ContainsFunc(r.units, func(unit schemas.Size) bool { return requested-requested%(unit*r.blocks) == size })
}

// infer finds the requested sizes of a file that has only rounded ones: for
// each, the roundest that could have given it.
func (r rounding) infer(readings []reading) []schemas.Size {
	unit := r.width
	for _, larger := range r.units {
		if !slices.ContainsFunc(readings, func(x reading) bool { return x.size%(larger*r.blocks) != 0 }) {
			unit = larger
		}
	}
	var sizes []schemas.Size
	empty := 0
	for _, x := range readings {
		switch last := x.size + unit*r.blocks - 1; {
		case x.size > 0:
			// Of the numbers up to last, the roundest keeps only what last has above its first difference from size-1.
			sizes = append(sizes, last&^(1<<(bits.Len64(uint64(last^(x.size-1)))-1)-1))
		case len(sizes) == 0 && x.inPlace == readings[0].inPlace:
			empty++
		}
	}
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	// The sizes that rounded to nothing came before the first, by the sweep's factor.
	for ; empty > 0 && len(sizes) > 1 && sizes[1]%sizes[0] == 0 && sizes[0]%(sizes[1]/sizes[0]) == 0; empty-- {
		sizes = slices.Insert(sizes, 0, sizes[0]/(sizes[1]/sizes[0]))
	}
	return sizes
}

// match returns the index of the requested size that a row is for, or -1. Where
// several round to its size, it is the one after the row before.
func (r rounding) match(requested []schemas.Size, size schemas.Size, previous int) int {
	if next := previous + 1; next < len(requested) && r.gives(requested[next], size) {
		return next
	}
	first, _ := slices.BinarySearch(requested, size)
	if r.collective == schemas.AllToAllV {
		first = 0
	}
	if first < len(requested) && r.gives(requested[first], size) {
		return first
	}
	return -1
}

// requestedSizes lists the sizes that a sweep was to go through, and has resolved say so.
func (t *test) requestedSizes(resolved *schemas.Resolved, r rounding, readings []reading) []schemas.Size {
	const mostSizes = 1 << 16
	// Below this, no GPU is short of memory.
	const leastLowered = 1 << 30
	if !t.planned || resolved.StepBytes > 0 && (resolved.EndSize-resolved.StartSize)/resolved.StepBytes > mostSizes {
		t.notef("has no usable range of sizes: each requested size is the roundest that gives its row, and a sweep cut short between two sizes would not show")
		sizes := r.infer(readings)
		resolved.EmptyMessage, resolved.StepFactor, resolved.StepBytes, resolved.Sizes = false, 0, 0, sizes
		if len(sizes) > 0 {
			resolved.StartSize, resolved.EndSize = sizes[0], sizes[len(sizes)-1]
		}
		return sizes
	}

	sizes := resolved.RequestedSizes()
	largest := slices.MaxFunc(readings, func(a, b reading) int { return cmp.Compare(a.size, b.size) }).size
	if i := r.match(sizes, largest, len(sizes)); t.lowersSilently && len(t.problems) == 0 && r.collective != schemas.AllToAllV &&
		i >= 0 && i+1 < len(sizes) && sizes[i+1] > leastLowered {
		t.notef("the test ended well at %v, short of %v, as it does when the GPU's memory holds no more", sizes[i], resolved.EndSize)
		resolved.EndSize, sizes = sizes[i], sizes[:i+1]
	}
	return sizes
}
