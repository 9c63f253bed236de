package pattern

import (
	"math"
	"math/bits"

	"muster/runner/internal/node/dtype"
	"muster/schemas"
)

// A reduction chooses inputs whose result does not depend on the order in which
// a library combines them. Where a narrow float cannot take a share from every
// rank, the ranks take turns: at position i, turn 0 belongs to rank i mod ranks.
type reduction struct {
	dtype.Format
	op    schemas.Op
	ranks int
}

// The streams of hash that belong to a position as a whole; turns use 0 and up.
const (
	scaleStream = -1 - iota
	signStream
	valueStream
)

// element returns one rank's input at position i, and the result.
func (r reduction) element(i, rank int) (own, result uint64) {
	turn := (rank + r.ranks - i%r.ranks) % r.ranks
	switch {
	case r.op == schemas.Min || r.op == schemas.Max:
		return r.extreme(i, turn)
	case !r.IsFloat():
		return r.integer(i, turn)
	case r.op == schemas.Prod:
		return r.floatProduct(i, turn)
	case r.tolerance() > 0:
		return r.inexactAverage(i, turn)
	default:
		return r.floatSum(i, turn)
	}
}

// tolerance is non-zero only for a floating average that cannot be exact,
// because 1/ranks is not, or would take the narrowest type out of its range.
func (r reduction) tolerance() uint64 {
	const maxExactRanks, unitsInLastPlace = 64, 2
	if r.op == schemas.Avg && r.IsFloat() && (bits.OnesCount(uint(r.ranks)) != 1 || r.ranks > maxExactRanks) {
		return unitsInLastPlace
	}
	return 0
}

// integer relies on wrapping arithmetic. Factors are odd, so no product collapses to zero.
func (r reduction) integer(i, turn int) (own, result uint64) {
	if r.op == schemas.Prod {
		result = 1
		for t := range r.ranks {
			result *= hash(i, t) | 1
		}
		return (hash(i, turn) | 1) & r.Mask(), result & r.Mask()
	}
	for t := range r.ranks {
		result += hash(i, t)
	}
	if r.op == schemas.Avg {
		result = r.Divide(result, r.ranks)
	}
	return hash(i, turn) & r.Mask(), result & r.Mask()
}

// extreme lets turn 0 win, so that the result stays varied at any count of ranks.
func (r reduction) extreme(i, turn int) (own, result uint64) {
	last, bitsOf := r.ordering()
	winner := 1 + hash(i, valueStream)%last
	place := winner
	if turn > 0 {
		place = hash(i, turn) % winner
	}
	if r.op == schemas.Min {
		place, winner = last-place, last-winner
	}
	return bitsOf(place), bitsOf(winner)
}

// ordering numbers the type's values from 0 to last, ascending; of floats, the normal ones.
func (r reduction) ordering() (last uint64, bitsOf func(place uint64) uint64) {
	switch {
	case r.Signed:
		return r.Mask(), func(place uint64) uint64 { return place ^ r.SignBit() }
	case !r.IsFloat():
		return r.Mask(), func(place uint64) uint64 { return place }
	}
	lowest, highest := r.Exponents()
	smallest, positives := uint64(1)<<r.Mantissa, uint64(highest-lowest+1)<<r.Mantissa
	return 2*positives - 1, func(place uint64) uint64 {
		if place < positives {
			return r.SignBit() | (smallest + positives - 1 - place)
		}
		return smallest + place - positives
	}
}

// scale is a signed power of two for position i.
func scale(i, lowest, highest int) float64 {
	const widest = 20
	lowest, highest = max(lowest, -widest), min(highest, widest)
	return math.Ldexp(sign(hash(i, signStream)), lowest+int(hash(i, scaleStream)%uint64(highest-lowest+1)))
}

func sign(random uint64) float64 { return 1 - 2*float64(random>>63) }

// significand is a number in [1, 2) that uses the whole mantissa.
func (r reduction) significand(i int) float64 {
	return 1 + math.Ldexp(float64(hash(i, valueStream)>>(64-r.Mantissa)), -r.Mantissa)
}

// floatSum adds whole multiples of one scale, whose total fits the mantissa, so
// every partial sum is exact.
func (r reduction) floatSum(i, turn int) (own, result uint64) {
	budget := uint64(1) << (r.Mantissa + 1)
	turns := min(uint64(r.ranks), budget/2)
	most := budget / turns
	share := func(t int) float64 {
		below, _ := bits.Mul64(hash(i, t), most) // several times as fast as a remainder
		return float64(int64(1 + below))
	}

	lowest, highest := r.Exponents()
	divisor := 1.0
	if r.op == schemas.Avg {
		lowest, divisor = lowest+bits.Len(uint(r.ranks))-1, float64(r.ranks)
	}
	unit := scale(i, lowest, highest-r.Mantissa-1)

	var total float64
	for t := range int(turns) {
		total += share(t)
	}
	if turn < int(turns) {
		own = r.Encode(share(turn) * unit)
	}
	return own, r.Encode(total * unit / divisor)
}

// floatProduct has one factor with a full mantissa, a few of 2 or 1/2, and signs from the rest.
func (r reduction) floatProduct(i, turn int) (own, result uint64) {
	const scalingTurns = 5 // 2^-5 to 2^6 is in range of every type
	factor := func(t int) float64 {
		random := hash(i, t)
		switch {
		case t == 0:
			return sign(random) * r.significand(i)
		case t <= scalingTurns:
			return sign(random) * []float64{0.5, 2}[random&1]
		default:
			return sign(random)
		}
	}
	product := 1.0
	for t := range r.ranks {
		product *= factor(t)
	}
	return r.Encode(factor(turn)), r.Encode(product)
}

// inexactAverage has two ranks give the same large value, so that the only
// rounding is that of the scaling. The expected result scales as both vendors
// do, by 1/ranks rounded to the type; the tolerance admits a true division.
func (r reduction) inexactAverage(i, turn int) (own, result uint64) {
	_, highest := r.Exponents()
	highest = min(highest-1, 16)
	value := r.significand(i) * scale(i, highest-1, highest)
	if turn < 2 {
		own = r.Encode(value)
	}
	return own, r.Encode(2 * r.Round(value*r.Round(1/float64(r.ranks))))
}
