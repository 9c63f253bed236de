package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"muster/runner/internal/stage/transport/suite"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A crew is the ranks of one node in one environment. A nil crew has none.
type crew struct {
	heartbeat time.Duration
	members   []*member

	mutex  sync.Mutex
	halted bool
	ticks  int64
}

// startCrew returns the ranks that did start even with an error.
func startCrew(site *site, setup wire.RankSetup, out *outbox, heartbeat time.Duration) (*crew, error) {
	env := overlay(site.env, setup.Env)
	out.hide(env)
	quiet := askForTransportLines(env)

	setup.Env, setup.TLSKey, setup.BeatInterval = nil, site.tlsKey, wire.BeatInterval(heartbeat)
	c := &crew{heartbeat: heartbeat}
	for range setup.Count {
		m, err := startMember(setup.Rank, formatEnviron(env), &libraryLog{quiet: quiet, following: env[suite.LogVariable] != ""}, out)
		if err != nil {
			return c, fmt.Errorf("cannot start rank %d: %w", setup.Rank, err)
		}
		c.members = append(c.members, m)
		m.tell(wire.Command{Verb: wire.Spawn, Ranks: &setup})
		setup.Rank++
		setup.LocalRank++
	}
	return c, nil
}

// relay passes a command on to every rank, and merges their replies.
func (c *crew) relay(ctx context.Context, command wire.Command) wire.Report {
	for _, m := range c.members {
		m.tell(command)
	}
	report := c.collect(ctx)
	if command.Verb == wire.Finish {
		c.awaitEnd(ctx)
	}
	return report
}

// collect waits until each rank has replied or has had a fault reported.
func (c *crew) collect(ctx context.Context) (merged wire.Report) {
	for _, m := range c.members {
		reply := m.await(ctx)
		merged.Ranks = append(merged.Ranks, reply.Ranks...)
		for _, result := range reply.Transport {
			result.Log, result.Shares = m.log.connections(m.rank, result.Peer)
			merged.Transport = append(merged.Transport, result)
		}
		if reply.Outcome == nil {
			continue
		}
		outcome := cmp.Or(merged.Outcome, reply.Outcome)
		outcome.Merge(reply.Outcome.Outcome)
		outcome.Transports = slices.Compact(slices.Sorted(slices.Values(append(outcome.Transports, m.log.transports()...))))
		merged.Outcome = outcome
	}
	return merged
}

// pulse makes a sign of life, and reports ranks that have given none.
func (c *crew) pulse() (report wire.Report) {
	if c == nil {
		return report
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.halted {
		return report
	}
	var ticks int64
	for _, m := range c.members {
		ticks += m.tracker.Ticks()
		if m.silentFor() > c.heartbeat {
			m.fail(schemas.FailureStopped, fmt.Sprintf("the process is stopped or frozen: no sign of life for %v (timeouts.heartbeat)", c.heartbeat), false)
		}
	}
	report.Advanced, c.ticks = ticks != c.ticks, ticks
	if len(c.members) > 0 {
		report.Steps = []wire.Step{c.members[0].step()}
	}
	return report
}

// halt returns where the ranks stand, and reports no fault that comes after.
func (c *crew) halt() (steps []wire.Step) {
	if c == nil {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.halted {
		return nil
	}
	c.halted = true
	for _, m := range c.members {
		steps = append(steps, m.step())
		m.giveUp()
	}
	return steps
}

// kill does not wait for the ranks to end.
func (c *crew) kill() {
	if c.halt(); c != nil {
		for _, m := range c.members {
			m.kill()
		}
	}
}

// awaitEnd describes the ranks that are still there when ctx ends.
func (c *crew) awaitEnd(ctx context.Context) (left []string) {
	if c == nil {
		return nil
	}
	for _, m := range c.members {
		select {
		case <-m.ended:
		case <-ctx.Done():
			if !closed(m.ended) {
				left = append(left, fmt.Sprintf("rank %d (process %d) does not end, and may be stuck in the GPU's driver", m.rank, m.process.Pid))
			}
		}
	}
	return left
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
