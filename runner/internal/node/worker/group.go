package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/wire"
)

// A rankGroup is the ranks of one node in one environment. A nil group has none.
// The goroutine that serves the requests owns it, and only progress is for another.
type rankGroup struct {
	processes []*rankProcess
	// halted says that the ranks take no more commands, and report no more faults.
	halted atomic.Bool
	// ticks is the sum of the ranks' ticks at the last call of progress.
	ticks int64
}

// startRankGroup returns the ranks that did start even with an error, so that they can be killed.
func startRankGroup(setup lifecycle.RankSetup, variables wire.Variables, quiet bool, out *outbox, heartbeat time.Duration) (*rankGroup, error) {
	environ := formatEnviron(variables)
	g := &rankGroup{}
	for rank := setup.Rank; rank < setup.Rank+setup.Count; rank++ {
		log := &libraryLog{quiet: quiet, following: setup.LogConnections}
		p, err := startRankProcess(rank, environ, log, out)
		if err != nil {
			return g, fmt.Errorf("cannot start rank %d: %w", rank, err)
		}
		go p.supervise(heartbeat)
		g.processes = append(g.processes, p)
	}
	return g, nil
}

func (g *rankGroup) usable() bool { return g != nil && !g.halted.Load() }

// relay passes a command on to every rank, and returns their results without reading them.
func (g *rankGroup) relay(r request) wire.Report {
	for _, p := range g.processes {
		p.send(r.Command)
	}
	reply := wire.Report{Results: g.collect(r)}
	switch r.Verb {
	case wire.Run:
		reply.Library = g.libraryFacts()
	case wire.Finish:
		// A rank can still crash while it exits, and that fault must come before the reply.
		for _, p := range g.processes {
			p.awaitSupervision(r.ctx)
		}
	}
	return reply
}

// collect waits until each rank has replied or failed. It returns nothing unless all have replied.
func (g *rankGroup) collect(r request) []json.RawMessage {
	var results []json.RawMessage
	for _, p := range g.processes {
		reply := p.awaitReply(r.ctx, r.ID)
		results = append(results, reply.Results...)
		if reply.Library != nil {
			_ = json.Unmarshal(reply.Library, &p.ownFacts) // garbled facts stay unknown
		}
	}
	if len(results) != len(g.processes) {
		return nil
	}
	return results
}

func (g *rankGroup) libraryFacts() json.RawMessage {
	if g == nil {
		return nil
	}
	var facts backend.LibraryFacts
	for _, p := range g.processes {
		facts.Merge(p.log.facts())
		facts.Merge(p.ownFacts)
	}
	encoded, _ := json.Marshal(facts) // the type always encodes
	return encoded
}

// progress makes a sign of life that says how the ranks get on.
func (g *rankGroup) progress() wire.Report {
	if !g.usable() || len(g.processes) == 0 {
		return wire.Report{}
	}
	before := g.ticks
	g.ticks = 0
	connecting := false
	for _, p := range g.processes {
		g.ticks += p.ticks()
		connecting = connecting || p.connecting()
	}
	return wire.Report{Advanced: g.ticks != before, Connecting: connecting, Steps: []wire.Step{g.processes[0].step()}}
}

// halt returns where the ranks stand. It reports the faults that they already have, and no later one.
func (g *rankGroup) halt() []wire.Step {
	if g == nil || g.halted.Swap(true) {
		return nil
	}
	var steps []wire.Step
	for _, p := range g.processes {
		steps = append(steps, p.step())
		close(p.halt)
	}
	for _, p := range g.processes {
		p.awaitSupervision(context.Background())
	}
	return steps
}

// kill does not wait for the ranks to end.
func (g *rankGroup) kill() {
	if g == nil {
		return
	}
	g.halt()
	for _, p := range g.processes {
		p.kill()
	}
}

// awaitExit describes the ranks that are still there when ctx ends.
func (g *rankGroup) awaitExit(ctx context.Context) (left []string) {
	if g == nil {
		return nil
	}
	for _, p := range g.processes {
		select {
		case <-p.exited:
		case <-ctx.Done():
		}
		if !isClosed(p.exited) {
			left = append(left, fmt.Sprintf("rank %d (process %d) does not end, and may be stuck in the GPU's driver", p.rank, p.pid))
		}
	}
	return left
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
