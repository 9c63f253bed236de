package importer

import (
	"slices"

	"muster/schemas"
)

// dropForeignRows fails a table for rows that read well only because foreign text has changed or added to them.
func (t *test) dropForeignRows() {
	for _, s := range t.sweeps {
		datatype := dataType(s.datatype)
		s.readings = slices.DeleteFunc(s.readings, func(r reading) bool {
			foreign := datatype != "" && !t.sizeFitsCount(r, datatype)
			if foreign {
				t.failf(0, "a row of %d bytes cannot have %d elements of %s in %s, so it is left out", r.size, r.count, s.datatype, t.collective())
			}
			return foreign
		})
	}
	t.sweeps = slices.DeleteFunc(t.sweeps, func(s *sweep) bool { return len(s.readings) == 0 })

	var model *sweep
	for _, s := range t.sweeps {
		if model == nil || t.trust(s) > t.trust(model) || t.trust(s) == t.trust(model) && len(s.readings) > len(model.readings) {
			model = s
		}
	}
	// A test goes through the same sizes for each setting.
	t.sweeps = slices.DeleteFunc(t.sweeps, func(s *sweep) bool {
		foreign := s != model && t.trust(s) < trusted && !s.hasSizesOf(model)
		if foreign {
			t.failf(0, "the row of %d bytes has a type, an operation or a root that other text may have changed, so it is left out", s.readings[0].size)
		}
		return foreign
	})
}

func (s *sweep) hasSizesOf(other *sweep) bool {
	return slices.EqualFunc(s.readings, other.readings, func(a, b reading) bool {
		// Another type may be rounded to other blocks, by 16 bytes for each rank at the most.
		const mostRounding = 16 << 10
		return a.size == b.size || s.datatype != other.datatype && max(a.size-b.size, b.size-a.size) <= mostRounding
	})
}

// How sure it is that a sweep's setting is one that the test printed.
const (
	unknownName = iota
	onlyMended
	trusted
)

func (t *test) trust(s *sweep) int {
	_, unknown, err := t.resolve(s.setting)
	switch {
	case unknown != "", err != nil, s.op != "" && !slices.Contains(schemas.Sum.Choices(), s.op) && s.op != string(schemas.NoOp):
		return unknownName
	case !slices.ContainsFunc(s.readings, func(r reading) bool { return !r.mended }):
		return onlyMended
	}
	return trusted
}

func (t *test) sizeFitsCount(r reading, datatype schemas.DataType) bool {
	block := schemas.Size(r.count) * schemas.Size(datatype.Bytes())
	switch collective, ranks := t.collective(), schemas.Size(t.group.NumRanks); {
	case r.size == block, collective == schemas.AllToAllV, collective == "":
		return true
	case block == 0 || r.size%block != 0:
		return false
	default:
		return collective.PerRank() || r.size/block == ranks
	}
}
