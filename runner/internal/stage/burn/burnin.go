package burn

import (
	"context"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/fleet"
	work "muster/runner/internal/node/workload/burn"
	"muster/schemas"
)

const burnInCheck = schemas.CheckName(schemas.BurnIn)

// A piece is the part of a burn-in that one attempt runs. The GPUs are cold at its start.
type piece struct {
	*nodeRun
	findings check.Findings
	// intervals counts those that each GPU has reported in this piece.
	intervals []int
	// faulty marks the GPUs whose first wrong product is on record.
	faulty []bool
}

// burnIn goes on until every GPU has been at work for the duration. It stops for a moment after each
// segment to read the node's errors. Only then does the segment count, so a resumed run repeats at most one.
func (n *nodeRun) burnIn(ctx context.Context) (schemas.Check, error) {
	p := &piece{nodeRun: n, intervals: make([]int, len(n.descriptions)), faulty: make([]bool, len(n.descriptions))}
	for !n.ledger.hasBurnedIn() {
		busy, err := p.runSegment(ctx)
		if err != nil {
			return schemas.Check{}, err
		}
		n.inspect(ctx)
		if ctx.Err() != nil {
			return schemas.Check{}, context.Cause(ctx)
		}
		n.ledger.burnedIn += busy
		n.save()
	}
	return p.findings.Check(burnInCheck, "every bit was correct"), nil
}

// segmentIntervals is the number of intervals of the next segment.
func (p *piece) segmentIntervals() int {
	const shortest, longest = time.Minute, 5 * time.Minute
	length := min(max(p.duration/10, shortest), longest, p.duration-p.ledger.burnedIn)
	interval := time.Duration(p.config.Interval)
	return max(1, int(length.Round(interval)/interval))
}

// runSegment returns the time for which every GPU was at work.
func (p *piece) runSegment(ctx context.Context) (time.Duration, error) {
	job := work.Job{Test: schemas.BurnIn, Type: p.config.Type, Intervals: p.segmentIntervals()}
	busy := make([]time.Duration, len(p.intervals))
	wanted := p.intervals[0] + job.Intervals
	onInterval := func(_ *fleet.Node, interval work.Interval) {
		if !p.isSound(interval) {
			return
		}
		p.takeInterval(interval, p.ledger.burnedIn+busy[interval.Rank])
		busy[interval.Rank] += interval.Busy
		p.progress(schemas.BurnIn, p.ledger.burnedIn+slices.Min(busy))
	}
	results, err := p.call(ctx, job, p.unit.Nodes.ProgressLimit(schemas.PhaseTimed), onInterval)
	if err != nil {
		return 0, err
	}
	for gpu, result := range results {
		if p.intervals[gpu] != wanted {
			return 0, fmt.Errorf("%s of %s has not shown that it compared every product of the burn-in", p.label(gpu), p.name)
		}
		p.takeHash(gpu, job.Type, result.Hash, &p.findings)
	}
	p.saveIfFailed(burnInCheck, &p.findings)
	return slices.Min(busy), nil
}

// isSound reports whether an interval has its length, and the GPU has compared all of its products.
func (p *piece) isSound(interval work.Interval) bool {
	bytes := interval.Products * work.OutputBytes(p.config.Type, p.config.GEMM[p.config.Type])
	return interval.Rank >= 0 && interval.Rank < len(p.intervals) &&
		interval.Busy >= time.Duration(p.config.Interval) && interval.Products > 0 && interval.Compared == bytes
}

// takeInterval records an interval that began at a time into the burn-in.
func (p *piece) takeInterval(interval work.Interval, began time.Duration) {
	gpu := interval.Rank
	// Half an interval of slack keeps a rounded length from making the warm-up one interval longer.
	length := p.config.Interval
	isWarm := schemas.Duration(p.intervals[gpu])*length+length/2 >= p.config.WarmUp
	p.intervals[gpu]++
	p.ledger.addInterval(interval, began, isWarm)
	if interval.Wrong != "" && !p.faulty[gpu] {
		p.faulty[gpu] = true
		after := (began + interval.Busy).Round(time.Second)
		p.findings.Fail(p.wrongData(gpu, fmt.Sprintf("%s, by %v into the burn-in", interval.Wrong, after)))
		p.saveIfFailed(burnInCheck, &p.findings)
	}
	p.save()
}
