// Package burn is the stage that measures and loads all GPUs of a node, and holds each GPU to the fleet.
package burn

import (
	"context"
	"fmt"
	"time"

	"muster/config"
	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	work "muster/runner/internal/node/workload/burn"
	"muster/runner/internal/record"
	"muster/runner/internal/stage"
	"muster/schemas"
)

type burnStage struct {
	config   schemas.BurnConfig
	duration time.Duration
}

// New returns the stage for an entry of kind burn.
func New(configured config.Stage) stage.Stage {
	return burnStage{config: configured.Entry.Burn, duration: time.Duration(configured.Entry.Duration)}
}

func (s burnStage) Needs() stage.Needs {
	return stage.Needs{
		Needs:    check.Needs{Ranks: true, GPUs: true, AllGPUs: true, Bytes: s.largestAllocation()},
		Duration: s.duration, Continues: true,
	}
}

// largestAllocation is the most that a test holds at once. The patterns take whatever is free.
func (s burnStage) largestAllocation() (bytes schemas.Size) {
	c := s.config
	if c.Runs(schemas.BurnMemoryBandwidth) {
		bytes = 3 * c.ArraySize
	}
	if c.Runs(schemas.BurnHostCopy) || c.Runs(schemas.BurnPeerCopy) {
		bytes = max(bytes, c.CopySize)
	}
	for gemmType, shape := range c.GEMM {
		if c.Runs(schemas.BurnGEMM) || c.Runs(schemas.BurnIn) && gemmType == c.Type {
			bytes = max(bytes, work.ProductBytes(gemmType, shape))
		}
	}
	return bytes
}

func (burnStage) Cases() []schemas.Case { return nil }

// A nodeRun is the stage's work on one node.
type nodeRun struct {
	burnStage
	unit *stage.Unit
	name string
	// descriptions has an entry for each GPU.
	descriptions []work.Description
	ledger       *ledger
}

func (s burnStage) Run(ctx context.Context, unit *stage.Unit) error {
	unit.Record.Stage().Update(func(stage *schemas.Stage) { stage.Methods = methods(s.config) })
	n := &nodeRun{burnStage: s, unit: unit, name: unit.Nodes.Nodes[0].Name}
	err := n.run(ctx)
	failure := fleet.FailureOf(err)
	if failure == nil {
		return err
	}
	// The kernel's log and the GPUs' counters often say why.
	if n.ledger != nil {
		n.inspect(ctx)
		n.save()
	}
	return n.fault(*failure)
}

func (n *nodeRun) run(ctx context.Context) error {
	if err := n.prepare(ctx); err != nil {
		return err
	}
	for _, test := range schemas.BurnTests() {
		if !n.config.Runs(test) || n.ledger.hasFinished(test) {
			continue
		}
		n.progress(test, n.ledger.burnedIn)
		result, err := n.runTest(ctx, test)
		if err != nil {
			return err
		}
		// A test is recorded as done only with the errors that the node has counted meanwhile.
		n.inspect(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n.ledger.setCheck(result)
		n.save()
	}
	for _, judged := range n.judge() {
		n.ledger.setCheck(judged)
	}
	n.save()
	return n.unit.Nodes.FinishRanks(ctx)
}

// prepare starts the ranks, and takes up what an earlier attempt has measured.
func (n *nodeRun) prepare(ctx context.Context) error {
	group := n.unit.Nodes
	if err := group.StartRanks(ctx, cluster.RankOptions{}); err != nil {
		return err
	}
	// Compiling the kernels and loading the library take long, and show no progress.
	results, err := n.call(ctx, work.Job{}, group.InitLimit(schemas.PhaseInit), nil)
	if err != nil {
		return err
	}
	var now schemas.Burn
	for i, rank := range group.Nodes[0].Ranks {
		description := results[i].Description
		if rank.GPU == nil || description == nil {
			return fmt.Errorf("rank %d of %s has no GPU", i, n.name)
		}
		n.descriptions = append(n.descriptions, *description)
		now.GPUs = append(now.GPUs, schemas.BurnGPU{
			Model: rank.GPU.Model, BusID: rank.GPU.BusID, Serial: description.Serial, PowerLimitW: int(description.PowerLimitW + 0.5),
		})
	}
	now.BLAS = n.descriptions[0].BLAS
	n.ledger = openLedger(n.unit.Record.State().Unit, now, n.config, n.duration)
	n.ledger.setCheck(n.allGPUs())
	n.save()
	return nil
}

// call returns a result for each GPU.
func (n *nodeRun) call(ctx context.Context, job work.Job, limit fleet.Limit, onInterval func(*fleet.Node, work.Interval)) ([]work.Result, error) {
	job.Config = n.config
	replies, err := cluster.Call(ctx, n.unit.Nodes, work.Work, fleet.Same(job), limit, onInterval)
	if err != nil {
		return nil, err
	}
	results := replies[0].Results
	if ranks := len(n.unit.Nodes.Nodes[0].Ranks); len(results) != ranks {
		return nil, fmt.Errorf("%s has %d ranks, but has sent %d results", n.name, ranks, len(results))
	}
	return results, nil
}

func (n *nodeRun) test(ctx context.Context, job work.Job) ([]work.Result, error) {
	return n.call(ctx, job, n.unit.Nodes.ProgressLimit(schemas.PhaseTimed), nil)
}

// inspect adds what the node has logged and counted since the last time.
func (n *nodeRun) inspect(ctx context.Context) {
	group := n.unit.Nodes
	health := group.Inspect(ctx, nil)
	if ctx.Err() == nil {
		n.ledger.mergeChecks(group.Checks().AroundCase(health))
	}
}

func (n *nodeRun) save() { n.unit.Record.Checkpoint(n.ledger.writeTo) }

// progress takes the short tests to last a minute together.
func (n *nodeRun) progress(test schemas.BurnTest, burnedIn time.Duration) {
	const perTest = 12 * time.Second
	done, all := burnedIn, n.duration
	for _, other := range n.config.Tests {
		if other == schemas.BurnIn {
			continue
		}
		all += perTest
		if n.ledger.hasFinished(other) {
			done += perTest
		}
	}
	n.unit.Progress(stage.Progress{Activity: string(test), Done: min(1, done.Seconds()/all.Seconds())})
}

func (n *nodeRun) label(gpu int) string { return n.ledger.gpus[gpu].Label(gpu) }

// fault names the GPU of the rank that has failed.
func (n *nodeRun) fault(failure schemas.Failure) error {
	ranks := n.unit.Nodes.Nodes[0].Ranks
	switch rank := failure.Rank; {
	case rank == nil || *rank < 0:
	case n.ledger != nil && *rank < len(n.ledger.gpus):
		failure.Message = n.label(*rank) + ": " + failure.Message
	case *rank < len(ranks) && ranks[*rank].GPU != nil:
		failure.Message = schemas.BurnGPU{BusID: ranks[*rank].GPU.BusID}.Label(*rank) + ": " + failure.Message
	}
	return &record.Fault{Message: failure.String(), Failure: &failure}
}
