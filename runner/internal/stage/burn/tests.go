package burn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"muster/runner/internal/check"
	work "muster/runner/internal/node/workload/burn"
	"muster/schemas"
	"muster/schemas/words"
)

// leastMemoryShare is how much of the free memory the patterns must cover for a pass.
const leastMemoryShare = 0.9

// runTest records a test's figures, and returns the check of its data.
func (n *nodeRun) runTest(ctx context.Context, test schemas.BurnTest) (schemas.Check, error) {
	name := schemas.CheckName(test)
	if reason := n.withoutBLAS(); reason != "" && (test == schemas.BurnGEMM || test == schemas.BurnIn) {
		return schemas.Check{Name: name, Status: schemas.NotChecked, Reason: reason}, nil
	}
	switch test {
	case schemas.BurnPeerCopy:
		return n.peerCopy(ctx)
	case schemas.BurnIn:
		return n.burnIn(ctx)
	}
	var findings check.Findings
	for _, job := range n.jobsOf(test) {
		results, err := n.test(ctx, job)
		if err != nil {
			return schemas.Check{}, err
		}
		for gpu, result := range results {
			if test != schemas.BurnHostCopy || gpu == job.Rank {
				n.take(job, gpu, result, &findings)
			}
		}
		n.saveIfFailed(name, &findings)
	}
	return findings.Check(name, "every bit was correct"), nil
}

// saveIfFailed records a fault before its test has ended, so that an interruption does not lose it.
func (n *nodeRun) saveIfFailed(name schemas.CheckName, findings *check.Findings) {
	if found := findings.Check(name, ""); found.Status == schemas.Failed {
		n.ledger.setCheck(found)
		n.save()
	}
}

func (n *nodeRun) withoutBLAS() string {
	for _, description := range n.descriptions {
		if description.BLAS == nil {
			return cmp.Or(description.NoBLAS, "no BLAS library was loaded") +
				"; install it or name it in the env script, or leave gemm and burn_in out of burn.tests"
		}
	}
	return ""
}

func (n *nodeRun) jobsOf(test schemas.BurnTest) (jobs []work.Job) {
	switch test {
	case schemas.BurnHostCopy, schemas.BurnPeerCopy:
		for gpu := range n.descriptions {
			jobs = append(jobs, work.Job{Test: test, Rank: gpu})
		}
	case schemas.BurnGEMM:
		for _, gemmType := range schemas.GEMMTypes() {
			jobs = append(jobs, work.Job{Test: test, Type: gemmType})
		}
	default:
		jobs = []work.Job{{Test: test}}
	}
	return jobs
}

// take records one GPU's result. A result that lacks its evidence keeps the test from passing.
func (n *nodeRun) take(job work.Job, gpu int, result work.Result, findings *check.Findings) {
	switch {
	case result.Wrong != "":
		findings.Fail(n.wrongData(gpu, result.Wrong))
	case result.Compared <= 0:
		findings.Unknownf(n.name, "%s has compared nothing", n.label(gpu))
	}
	for _, figure := range schemas.BurnFigures() {
		if figure.Test() != job.Test || job.Test == schemas.BurnGEMM && figure != job.Type.Figure() {
			continue
		}
		if value := result.Figures[figure]; value > 0 {
			n.ledger.gpus[gpu].Figures[figure] = value
		} else {
			findings.Unknownf(n.name, "%s has not measured %s", n.label(gpu), figure)
		}
	}
	switch job.Test {
	case schemas.BurnGEMM:
		n.takeHash(gpu, job.Type, result.Hash, findings)
	case schemas.BurnMemoryPatterns:
		n.takeCoverage(gpu, result, findings)
	}
}

func (n *nodeRun) wrongData(gpu int, wrong string) schemas.Finding {
	return schemas.Finding{Node: n.name, Subject: n.label(gpu), Expected: "no wrong bit", Found: wrong, Message: n.label(gpu) + ": " + wrong}
}

// takeHash also holds a GPU to the hash that it gave before, in another test or an earlier attempt.
func (n *nodeRun) takeHash(gpu int, gemmType schemas.GEMMType, hash string, findings *check.Findings) {
	hashes := n.ledger.gpus[gpu].Hashes
	switch earlier := hashes[gemmType]; {
	case hash == "":
		findings.Unknownf(n.name, "%s has given no hash of its %s products", n.label(gpu), gemmType)
	case earlier == "":
		hashes[gemmType] = hash
	case earlier != hash:
		findings.Fail(n.wrongData(gpu, fmt.Sprintf("its first %s products have the hash %s, but had %s before", gemmType, hash, earlier)))
	}
}

func (n *nodeRun) takeCoverage(gpu int, result work.Result, findings *check.Findings) {
	n.ledger.gpus[gpu].TestedBytes = result.TestedBytes
	tested, free := float64(result.TestedBytes), float64(result.FreeBytes)
	if !(tested/free >= leastMemoryShare) {
		findings.Unknownf(n.name, "%s: only %.1f of its %.1f free GiB could be allocated; stop other processes on it", n.label(gpu), tested/(1<<30), free/(1<<30))
	}
	// The driver, the library and the rank itself take a few percent.
	const usuallyFree = 0.85
	if whole := float64(n.unit.Nodes.Nodes[0].Ranks[gpu].GPU.MemoryBytes); free < usuallyFree*whole {
		findings.Notef(n.name, "%s had only %.0f%% of its memory free, and the rest was not tested", n.label(gpu), 100*free/whole)
	}
}

// peerCopy has one GPU after the other copy to each that it can reach.
func (n *nodeRun) peerCopy(ctx context.Context) (schemas.Check, error) {
	const name = schemas.CheckName(schemas.BurnPeerCopy)
	count := len(n.descriptions)
	if count == 1 {
		return schemas.Check{Name: name, Status: schemas.NotChecked, Inapplicable: true, Reason: "the node has one GPU"}, nil
	}
	var findings check.Findings
	var skip string
	copies := 0
	for _, job := range n.jobsOf(schemas.BurnPeerCopy) {
		results, err := n.test(ctx, job)
		if err != nil {
			return schemas.Check{}, err
		}
		result := results[job.Rank]
		skip = cmp.Or(result.Skip, skip)
		copies += n.takePeers(job.Rank, result, &findings)
		n.saveIfFailed(name, &findings)
	}
	all := count * (count - 1)
	if copies == 0 && skip != "" {
		// GPUs on PCIe alone, as in many virtual machines, may have no such access by design.
		return schemas.Check{Name: name, Status: schemas.NotChecked, Inapplicable: true, Reason: "the GPUs have " + skip}, nil
	}
	if copies < all {
		findings.Notef(n.name, "%d of %d copies were left out, since those GPUs have %s", all-copies, all, skip)
	}
	return findings.Check(name, "every bit was correct"), nil
}

// takePeers returns the number of GPUs that one has copied to.
func (n *nodeRun) takePeers(gpu int, result work.Result, findings *check.Findings) (copies int) {
	count := len(n.descriptions)
	bandwidths := slices.Repeat([]float64{math.NaN()}, count)
	slowest := math.Inf(1)
	for other := range count {
		if bandwidth := result.PeerBW[other]; bandwidth > 0 {
			bandwidths[other] = rounded(bandwidth, figureDigits)
			slowest = min(slowest, bandwidth)
			copies++
		}
	}
	record := &n.ledger.gpus[gpu]
	record.PeerBW = schemas.FormatNumbers(bandwidths)
	if copies > 0 {
		record.Figures[schemas.FigurePeerCopy] = slowest
	}
	switch other := result.WrongPeer; {
	case other != nil && *other >= 0 && *other < count:
		findings.Fail(n.wrongData(gpu, result.Wrong+"; the other is "+n.label(*other)))
	case result.Wrong != "":
		findings.Fail(n.wrongData(gpu, result.Wrong))
	case copies < count-1 && result.Skip == "" || result.Compared < int64(copies)*int64(n.config.CopySize):
		findings.Unknownf(n.name, "%s has not compared a copy to each of %s", n.label(gpu), words.Count(count-1, "other GPU"))
	}
	return copies
}
