package importer

import (
	"cmp"
	"strings"

	"muster/schemas"
)

// A record is one size and placement, as rccl-tests writes it for -Z. The names of its JSON and its CSV differ in case.
type record struct {
	Name, Collective, Nodes, Ranks, GPUs, GPUsPerRank scalar
	Size, Count, Type, RedOp, Root, InPlace           scalar
	Time, AlgBW, BusBW, Wrong                         scalar
}

// named returns the field under a column's name in lower case, or nil.
func (r *record) named(column string) *scalar {
	for _, field := range [...]struct {
		column string
		value  *scalar
	}{
		{"name", &r.Name}, {"collective", &r.Collective}, {"nodes", &r.Nodes}, {"ranks", &r.Ranks}, {"gpus", &r.GPUs}, {"gpusperrank", &r.GPUsPerRank},
		{"size", &r.Size}, {"type", &r.Type}, {"redop", &r.RedOp}, {"root", &r.Root}, {"inplace", &r.InPlace},
		{"time", &r.Time}, {"algbw", &r.AlgBW}, {"busbw", &r.BusBW}, {"wrong", &r.Wrong},
	} {
		if field.column == column {
			return field.value
		}
	}
	return nil
}

func (r *record) program() string { return string(cmp.Or(r.Name, r.Collective)) }

// topology counts a rank for each GPU, where the record counts processes.
func (r *record) topology() schemas.Topology {
	if r.Ranks == "" { // built without MPI
		return topologyOf(min(r.GPUs.whole(), mostRanks), 1)
	}
	ranks := min(min(r.Ranks.whole(), mostRanks)*min(max(1, r.GPUsPerRank.whole()), mostRanks), mostRanks)
	return topologyOf(ranks, r.Nodes.whole())
}

func (t *test) addRecord(line int, r *record) {
	if !r.InPlace.is(0) && !r.InPlace.is(1) {
		t.failf(line, "the record of %s bytes is neither in place nor out of place", r.Size)
		return
	}
	inPlace := r.InPlace.whole()
	t.placements[inPlace] = true
	t.add(line, cells{
		string(r.Size), string(r.Count), string(r.Type), string(r.RedOp), string(r.Root), inPlace,
		string(r.Time), string(r.AlgBW), string(r.BusBW), string(r.Wrong),
	})
}

// A recordList makes a test of each stretch of records with the same collective and topology.
type recordList struct {
	input *input
	tests []*test
}

func (l *recordList) add(line int, r *record) {
	if len(l.tests) == 0 || !strings.EqualFold(l.last().program, r.program()) || l.last().topology != r.topology() {
		t := l.input.newTest(line)
		t.program, t.topology, t.group = strings.Clone(r.program()), r.topology(), r.topology()
		if t.collective().Rooted() && r.Root == "" {
			t.resolved.Root = new(0)
			t.notef("names no root; the default, 0, is assumed")
		}
		l.tests = append(l.tests, t)
	}
	l.last().addRecord(line, r)
}

func (l *recordList) last() *test { return l.tests[len(l.tests)-1] }
