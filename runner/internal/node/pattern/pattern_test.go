package pattern

import (
	"flag"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"muster/runner/internal/node/dtype"
	"muster/schemas"
)

func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
}

// fold reduces in a random tree, rounding to the type at each step as hardware would.
func fold(r reduction, inputs []uint64, random *rand.Rand) uint64 {
	for i, x := range inputs {
		if r.op == schemas.Avg && r.IsFloat() {
			inputs[i] = r.Encode(r.Decode(x) * r.Round(1/float64(r.ranks)))
		}
	}
	for ; len(inputs) > 1; inputs = inputs[1:] {
		i := random.IntN(len(inputs))
		inputs[0], inputs[i] = inputs[i], inputs[0]
		j := 1 + random.IntN(len(inputs)-1)
		switch a, b := inputs[0], inputs[j]; {
		case r.IsFloat():
			inputs[j] = r.Encode(apply(r.op, r.Decode(a), r.Decode(b)))
		case r.Signed && (r.op == schemas.Min || r.op == schemas.Max):
			unused := 64 - 8*r.Bytes
			inputs[j] = uint64(apply(r.op, int64(a<<unused), int64(b<<unused))) >> unused
		default:
			inputs[j] = apply(r.op, a, b) & r.Mask()
		}
	}
	if r.op == schemas.Avg && !r.IsFloat() {
		return r.Divide(inputs[0], r.ranks)
	}
	return inputs[0]
}

func apply[T float64 | int64 | uint64](op schemas.Op, a, b T) T {
	return map[schemas.Op]T{schemas.Sum: a + b, schemas.Avg: a + b, schemas.Prod: a * b, schemas.Min: min(a, b), schemas.Max: max(a, b)}[op]
}

func TestResultsAreExactInAnyOrderAtAnyCountOfRanks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		datatype := rapid.SampledFrom(schemas.DataTypes()).Draw(t, "type")
		r := reduction{
			dtype.FormatOf(datatype, rapid.SampledFrom([]schemas.FP8Encoding{schemas.OCP, schemas.FNUZ}).Draw(t, "encoding")),
			rapid.SampledFrom(schemas.Ops()).Draw(t, "op"),
			rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1, 1100), rapid.SampledFrom([]int{64, 128})).Draw(t, "ranks"),
		}
		position := rapid.IntRange(0, Period(r.ranks)-1).Draw(t, "position")
		inputs := make([]uint64, r.ranks)
		var want uint64
		var exactSum float64
		for rank := range inputs {
			inputs[rank], want = r.element(position, rank)
			if r.IsFloat() {
				exactSum += r.Decode(inputs[rank])
			}
		}
		if got := fold(r, inputs, rand.New(rand.NewPCG(uint64(position), 0))); got != want {
			t.Fatalf("got %#x, want %#x", got, want)
		}
		// A library that divides in the end must pass too, while 1/ranks is a normal number of the type.
		if mean := r.Encode(exactSum / float64(r.ranks)); r.op == schemas.Avg && r.IsFloat() && (r.ranks <= 64 || r.Bytes > 1) && max(mean, want)-min(mean, want) > r.tolerance() {
			t.Fatalf("the true mean is %#x, and %#x is expected", mean, want)
		}
	})
}

func TestEveryRankLeavesItsMark(t *testing.T) {
	for _, datatype := range schemas.DataTypes() {
		for _, op := range schemas.Ops() {
			r := reduction{dtype.FormatOf(datatype, schemas.OCP), op, 24}
			for lost := range r.ranks {
				noticed := false
				for position := 0; position < Period(r.ranks) && !noticed; position++ {
					var inputs []uint64
					_, want := r.element(position, 0)
					for rank := range r.ranks {
						if own, _ := r.element(position, rank); rank != lost {
							inputs = append(inputs, own)
						}
					}
					got := fold(r, inputs, rand.New(rand.NewPCG(0, 0)))
					noticed = max(got, want)-min(got, want) > r.tolerance()
				}
				if !noticed {
					t.Errorf("%s of %s does not notice that rank %d is left out", op, datatype, lost)
				}
			}
		}
	}
}

func TestCompareFindsExactlyWhatIsDamaged(t *testing.T) {
	tiles := ForCopy(schemas.Float, 2)
	rapid.Check(t, func(t *rapid.T) {
		buffer := make([]byte, 4*rapid.IntRange(1, 40_000).Draw(t, "elements"))
		tileOffset, at := rapid.Int64Range(0, 1<<40).Draw(t, "tileOffset"), rapid.IntRange(0, len(buffer)-1).Draw(t, "at")
		tiles.Fill(buffer, Input, tileOffset)
		buffer[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if got := tiles.Compare(buffer, tileOffset); got != (Mismatch{1, int64(at &^ 3)}) {
			t.Fatalf("got %+v", got)
		}
		if tiles.Fill(buffer, Poison, tileOffset); tiles.Compare(buffer, tileOffset).Count != int64(len(buffer)/4) {
			t.Fatal("some poison passes")
		}
	})
}
