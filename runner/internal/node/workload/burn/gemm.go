package burn

import (
	"errors"
	"time"

	"muster/schemas"
)

// A batch is the products that are launched before the GPU is waited for. It is long enough
// to make the pause between two of no account, and short enough for the launches to fit a queue.
const (
	batchTime   = 250 * time.Millisecond
	maxBatch    = 400
	warmUpShare = 4
)

// A pacer sizes each batch by the speed of the one before.
type pacer struct{ perProduct time.Duration }

// batchFor returns the number of products that fill a batch, or the time that is left if that is less.
func (p *pacer) batchFor(left time.Duration) int {
	if p.perProduct == 0 {
		return 1
	}
	return min(int(min(left, batchTime)/p.perProduct)+1, maxBatch)
}

func (p *pacer) note(products int, took time.Duration) {
	p.perProduct = max(took/time.Duration(products), time.Nanosecond)
}

// TFLOPS is the speed of so many products in so much time.
func TFLOPS(shape schemas.GEMMShape, products int64, took time.Duration) float64 {
	return shape.Operations() * float64(products) / took.Seconds() / 1e12
}

// gemmSpeed times products with nothing between them. The last one of each batch is compared, outside the timing.
func (t *tester) gemmSpeed(gemmType schemas.GEMMType) (Result, error) {
	p, err := t.newProducts(gemmType)
	if err != nil {
		return Result{}, err
	}
	result := Result{Hash: p.hash, Wrong: p.wrong}
	var pace pacer
	runFor := func(length time.Duration) (count int64, busy time.Duration, err error) {
		for busy < length {
			batch := pace.batchFor(length - busy)
			laps, err := t.timed(1, func() error { return p.next(batch) }, nil)
			if err != nil {
				return 0, 0, err
			}
			pace.note(batch, laps[0])
			count += int64(batch)
			busy += laps[0]
			if err := p.compare(); err != nil {
				return 0, 0, err
			}
		}
		return count, busy, p.collect(&result)
	}
	length := time.Duration(t.config.GEMMTime)
	if _, _, err := runFor(GEMMWarmUp(length)); err != nil {
		return Result{}, err
	}
	count, busy, err := runFor(length)
	if err != nil {
		return Result{}, err
	}
	result.Figures = map[schemas.BurnFigure]float64{gemmType.Figure(): TFLOPS(p.shape, count, busy)}
	if err := p.prove(result); err != nil {
		return Result{}, err
	}
	return result, t.kernels.free(p.buffers)
}

// GEMMWarmUp is how long products run before their speed is measured for so long.
func GEMMWarmUp(measured time.Duration) time.Duration { return measured / warmUpShare }

// burnIn runs some intervals of the burn-in. The products stay for the next job.
func (t *tester) burnIn(job Job, report func(Interval)) (Result, error) {
	if t.burning == nil {
		var err error
		t.burning, err = t.newProducts(job.Type)
		if err != nil {
			return Result{}, err
		}
	}
	p := t.burning
	var pace pacer
	for range job.Intervals {
		interval, err := t.burnFor(time.Duration(t.config.Interval), &pace)
		if err != nil {
			return Result{}, err
		}
		found := Result{Wrong: p.wrong}
		if err := p.collect(&found); err != nil {
			return Result{}, err
		}
		if err := p.prove(found); err != nil {
			return Result{}, err
		}
		interval.Compared = found.Compared
		interval.Wrong = found.Wrong
		report(interval)
	}
	return Result{Hash: p.hash}, nil
}

func (t *tester) burnFor(length time.Duration, pace *pacer) (Interval, error) {
	p := t.burning
	interval := Interval{Rank: t.rank}
	product := func() error { return errors.Join(p.next(1), p.compare()) }
	for interval.Busy < length {
		batch := pace.batchFor(length - interval.Busy)
		laps, err := t.timed(1, repeated(batch, product), func() { t.sample(&interval.Sensors) })
		if err != nil {
			return Interval{}, err
		}
		pace.note(batch, laps[0])
		interval.Products += int64(batch)
		interval.Busy += laps[0]
	}
	return interval, nil
}
