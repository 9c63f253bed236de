package burn

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"

	"muster/runner/internal/node/blas"
	"muster/schemas"
)

// shiftBytes is how far A is moved for the second of the two products. It keeps the alignment that fast kernels need.
const shiftBytes = 1024

// products are two different products of one shape, which take turns in one output. A product
// that is not computed, in whole or in part, thus leaves the other's values and shows as wrong.
type products struct {
	kernels  *kernels
	gemmType schemas.GEMMType
	shape    schemas.GEMMShape
	inputs   *inputs

	buffers    region
	output     buffer
	references [2]buffer
	multiply   [2]func() error
	// hash is that of both references, and wrong says where the CPU disagrees with them.
	hash, wrong string

	// turn is the product that the output holds.
	turn int
	// collected counts the comparisons whose findings are in, and launched those since.
	collected, launched int64
}

// ProductBytes is the memory that the products of a shape take.
func ProductBytes(gemmType schemas.GEMMType, shape schemas.GEMMShape) (total schemas.Size) {
	for _, bytes := range bufferSizes(gemmType, shape) {
		total += schemas.Size(bytes)
	}
	return total
}

// OutputBytes is the size of one product.
func OutputBytes(gemmType schemas.GEMMType, shape schemas.GEMMShape) int64 {
	return int64(shape.M) * int64(shape.N) * int64(gemmType.DataType().Bytes())
}

// bufferSizes are those of A, B, the output and the two references.
func bufferSizes(gemmType schemas.GEMMType, shape schemas.GEMMShape) []int64 {
	width := int64(gemmType.DataType().Bytes())
	m, n, k := int64(shape.M), int64(shape.N), int64(shape.K)
	output := OutputBytes(gemmType, shape)
	return []int64{m*k*width + shiftBytes, k * n * width, output, output, output}
}

// newProducts computes each product once, as the reference for all later ones.
func (t *tester) newProducts(gemmType schemas.GEMMType) (*products, error) {
	if t.blas == nil {
		return nil, errors.New("the rank has no BLAS library")
	}
	shape := t.config.GEMM[gemmType]
	buffers, err := t.kernels.allocate(bufferSizes(gemmType, shape)...)
	if err != nil {
		return nil, err
	}
	p := &products{
		kernels: t.kernels, gemmType: gemmType, shape: shape, inputs: newInputs(gemmType, shape.Input),
		buffers: buffers, output: buffers[2], references: [2]buffer{buffers[3], buffers[4]},
	}
	a, b := buffers[0], buffers[1]
	// Until a product is computed, the output must not hold what an earlier test has left there.
	err = errors.Join(p.upload(matrixA, a), p.upload(matrixB, b), t.kernels.apply(write, pattern{}.inverse(), region{p.output}))
	if err != nil {
		return nil, err
	}
	for turn := range p.multiply {
		p.turn = turn
		p.multiply[turn] = t.blas.Prepare(blas.Product{
			Type: gemmType, GEMMShape: shape, A: a.address + uintptr(turn*shiftBytes), B: b.address, C: p.output.address,
		})
		if err := errors.Join(p.multiply[turn](), t.kernels.copy(p.references[turn], p.output)); err != nil {
			return nil, err
		}
	}
	return p, p.examineReferences()
}

func (p *products) upload(m matrix, to buffer) error {
	for offset := int64(0); offset < to.bytes; offset += stagingBytes {
		bytes := int(min(stagingBytes, to.bytes-offset))
		p.inputs.fill(p.kernels.staging[:bytes], m, offset/p.width())
		if err := p.kernels.upload(to.address+uintptr(offset), bytes); err != nil {
			return err
		}
	}
	return nil
}

func (p *products) width() int64 { return int64(p.inputs.format.Bytes) }

// examineReferences hashes the references on the CPU, and has the CPU compute some of their elements.
// The hash shows a GPU that is always wrong in any bit, but needs other GPUs. The elements need none.
func (p *products) examineReferences() error {
	const samplesPerReference = 64
	pieces := (p.output.bytes + stagingBytes - 1) / stagingBytes
	hash := crc32.NewIEEE()
	for turn, reference := range p.references {
		for offset := int64(0); offset < reference.bytes; offset += stagingBytes {
			piece, err := p.kernels.download(reference.address+uintptr(offset), int(min(stagingBytes, reference.bytes-offset)))
			if err != nil {
				return err
			}
			_, _ = hash.Write(piece) // A hash takes any bytes.
			for range max(1, samplesPerReference/pieces) {
				within := rand.Int64N(int64(len(piece))/p.width()) * p.width()
				p.checkElement(turn, (offset+within)/p.width(), p.inputs.format.Load(piece[within:]))
			}
		}
	}
	p.hash = fmt.Sprintf("%08x", hash.Sum32())
	return nil
}

// checkElement allows for any order of the sum, and for partial sums that were rounded to the output's type.
func (p *products) checkElement(turn int, index int64, bits uint64) {
	m, n, k := int64(p.shape.M), int64(p.shape.N), int64(p.shape.K)
	row, column := index%m, index/m
	var exact, magnitude, squares float64
	for i := range k {
		inA, inB := row+i*m, i+column*k
		if p.shape.Transpose.OfA() {
			inA = i + row*k
		}
		if p.shape.Transpose.OfB() {
			inB = column + i*n
		}
		term := p.inputs.value(matrixA, inA+int64(turn)*shiftBytes/p.width()) * p.inputs.value(matrixB, inB)
		exact += term
		magnitude += math.Abs(term)
		squares += term * term
	}
	const fp32Mantissa, roundings = 23, 8
	format := p.inputs.format
	ofSum := math.Ldexp(float64(k)*magnitude, -max(format.Mantissa, fp32Mantissa))
	ofOutput := math.Ldexp(roundings*(math.Abs(exact)+math.Sqrt(squares)), -format.Mantissa)
	found := format.Decode(bits)
	if !(math.Abs(found-exact) <= ofSum+ofOutput) && p.wrong == "" {
		p.wrong = fmt.Sprintf("row %d, column %d of the first %s product is %.6g, but the CPU computes %.6g", row, column, p.gemmType, found, exact)
	}
}

// next launches the other product so many times, and returns without comparing it.
func (p *products) next(times int) error {
	p.turn = 1 - p.turn
	return repeated(times, p.multiply[p.turn])()
}

// compare launches the comparison of the output with its reference.
func (p *products) compare() error {
	p.launched++
	return p.kernels.compare(p.output, p.references[p.turn], (p.launched-1)*p.output.bytes)
}

// collect adds what the comparisons have found to a result.
func (p *products) collect(result *Result) error {
	found, err := p.kernels.collect()
	if err != nil {
		return err
	}
	result.Compared += found.comparedBytes
	if found.wrongBits != 0 && result.Wrong == "" {
		number, bit := found.firstBit/(8*p.output.bytes), found.firstBit%(8*p.output.bytes)
		element := bit / (8 * p.width())
		result.Wrong = fmt.Sprintf("%v bit %d of row %d, column %d in %s product %d",
			found, bit%(8*p.width()), element%int64(p.shape.M), element/int64(p.shape.M), p.gemmType, p.collected+number+1)
	}
	p.collected += p.launched
	p.launched = 0
	return nil
}

// prove shows that a wrong bit in the output would have been found, unless one was.
func (p *products) prove(result Result) error {
	if result.Wrong != "" {
		return nil
	}
	return p.kernels.prove(region{p.output}, func() error { return p.kernels.compare(p.output, p.references[p.turn], 0) })
}
