package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Limit bounds a call, and says how to describe its failure.
type Limit struct {
	// Phase is that of a failure on a node which cannot tell its own. If empty, the last call's phase stays.
	Phase   schemas.Phase
	Timeout schemas.Duration
	// Setting names the config key that Timeout comes from.
	Setting string
	// WhileAdvancing restarts the timeout whenever the work makes progress on any node of the call.
	WhileAdvancing bool
	// ConnectTimeout, if longer, replaces Timeout while a rank is in a first call.
	ConnectTimeout schemas.Duration
}

// Requests makes the request for the node at a place in the view. A nil request leaves the
// node out. It is called only for living nodes, and on the goroutine that makes the call.
type Requests[Q any] func(place int, n *Node) *Q

// Same gives every node the same request.
func Same[Q any](request Q) Requests[Q] {
	return func(int, *Node) *Q { return &request }
}

// A Reply is one node's answer. A call returns one for each node of the view, by place.
type Reply[R any] struct {
	// Results has one result for each of the node's ranks, or the one result of the
	// worker. It is empty if the node was left out, has failed or has not answered.
	Results []R
	// Library comes with work on ranks, and with Inspect.
	Library backend.LibraryFacts
	// Failure is set by CallEach alone.
	Failure *schemas.Failure
}

// Result returns the node's first or only result, or nil if it has none.
func (r Reply[R]) Result() *R {
	if len(r.Results) == 0 {
		return nil
	}
	return &r.Results[0]
}

// CallAll has the nodes do work together, so that a fault on one, or a node that is
// gone, fails the call for all. onUpdate may be nil, and runs on the caller's goroutine.
//
// Without an error, every node that was asked has all its results. The error is an [*Error]
// for a failure on the nodes, and otherwise the cause of an interruption. After an error the
// replies are incomplete, and the ranks of the whole view have been killed.
func CallAll[Q, U, R any](
	ctx context.Context, f *Fleet, work wire.Work[Q, U, R], requests Requests[Q], limit Limit, onUpdate func(*Node, U),
) ([]Reply[R], error) {
	replies := make([]Reply[R], len(f.Nodes))
	c := typedCall(f, work, limit, replies, onUpdate)
	defer c.detach()
	c.attach()
	commands := encode(f, work, c.id, requests)
	// Nothing is started if the call has already failed.
	if !c.faulted && ctx.Err() == nil {
		c.ask(c.id, commands)
		c.wait(ctx, limit, func() bool { return c.faulted || c.answered() })
		if c.answered() && !c.faulted {
			return replies, nil
		}
	}
	if !c.faulted && ctx.Err() != nil {
		c.abort(ctx)
		return replies, context.Cause(ctx)
	}
	if c.faulted {
		c.awaitCause(ctx)
	}
	failure := f.explain(c.abort(ctx))
	if err := f.CheckInterrupted(); err != nil {
		return replies, err
	}
	return replies, &Error{failure}
}

// CallEach has every node do work on its own, with a timeout of its own. A node that fails
// or is gone has a Failure in its reply, and only its ranks are killed. The error is nil or
// the cause of an interruption. onUpdate may be nil, and is never called twice at once.
func CallEach[Q, U, R any](
	ctx context.Context, f *Fleet, work wire.Work[Q, U, R], requests Requests[Q], limit Limit, onUpdate func(*Node, U),
) ([]Reply[R], error) {
	replies := make([]Reply[R], len(f.Nodes))
	if ctx.Err() != nil {
		return replies, context.Cause(ctx)
	}
	id := f.nextID()
	commands := encode(f, work, id, requests)
	onUpdate = oneAtATime(onUpdate)
	failures := make([]*schemas.Failure, len(f.Nodes))
	f.RunGroups(slices.Collect(slices.Chunk(f.Nodes, 1)), func(place int, single *Fleet) {
		n := single.Nodes[0]
		if _, asked := commands[n]; !asked && n.Alive() {
			return
		}
		c := typedCall(single, work, limit, replies[place:place+1], onUpdate)
		c.id = id
		defer c.detach()
		c.attach()
		c.ask(id, commands)
		c.wait(ctx, limit, c.answered)
		if c.faulted || !c.answered() {
			failures[place] = f.explain(c.abort(ctx))
		}
	})
	if ctx.Err() != nil {
		return replies, context.Cause(ctx)
	}
	if slices.ContainsFunc(failures, func(failure *schemas.Failure) bool { return failure != nil }) {
		if err := f.CheckInterrupted(); err != nil {
			return replies, err
		}
	}
	for place, failure := range failures {
		if failure != nil {
			replies[place] = Reply[R]{Failure: failure}
		}
	}
	return replies, nil
}

// Poll asks the living nodes a question that changes nothing on them, and returns the answers that
// come in time. It blames no node and kills no rank, and leaves faults for the next call to find.
func Poll[Q, U, R any](
	ctx context.Context, f *Fleet, work wire.Work[Q, U, R], requests Requests[Q], timeout schemas.Duration,
) []Reply[R] {
	replies := make([]Reply[R], len(f.Nodes))
	c := typedCall(f, work, Limit{Timeout: timeout}, replies, nil)
	defer c.detach()
	c.attach()
	c.ask(c.id, encode(f, work, c.id, requests))
	c.wait(ctx, c.limit, c.answered)
	return replies
}

// Abort kills the ranks of the view, and forgets the faults that they have had.
func (f *Fleet) Abort(ctx context.Context) {
	c := f.newCall(Limit{})
	defer c.detach()
	c.attach()
	c.abort(ctx)
}

func encode[Q, U, R any](f *Fleet, work wire.Work[Q, U, R], id wire.ID, requests Requests[Q]) map[*Node]wire.Command {
	commands := make(map[*Node]wire.Command, len(f.Nodes))
	for place, n := range f.Nodes {
		if !n.Alive() {
			continue
		}
		request := requests(place, n)
		if request == nil {
			continue
		}
		command, err := work.Command(id, *request)
		if err != nil {
			panic(fmt.Sprintf("fleet: %s %s: %v", work.Verb, work.Kind, err)) // a bug in the runner, and no node's fault
		}
		commands[n] = command
	}
	return commands
}

// typedCall returns a call that puts its results into replies, by place.
func typedCall[Q, U, R any](
	f *Fleet, work wire.Work[Q, U, R], limit Limit, replies []Reply[R], onUpdate func(*Node, U),
) *call {
	places := make(map[*Node]int, len(f.Nodes))
	for place, n := range f.Nodes {
		places[n] = place
	}
	c := f.newCall(limit)
	c.onRanks = work.Verb == wire.Run
	c.decode = func(n *Node, report wire.Report) (func(), error) {
		var updates []U
		var reply *Reply[R]
		var updateErr, replyErr error
		if report.UpdatesOf == c.id && onUpdate != nil {
			updates, updateErr = work.Updates(report)
		}
		if report.Reply == c.id {
			reply, replyErr = decodeReply(work, n, report)
		}
		deliver := func() {
			for _, update := range updates {
				onUpdate(n, update)
			}
			if reply != nil {
				replies[places[n]] = *reply
			}
		}
		return deliver, errors.Join(updateErr, replyErr)
	}
	return c
}

func decodeReply[Q, U, R any](work wire.Work[Q, U, R], n *Node, report wire.Report) (*Reply[R], error) {
	if len(report.Results) == 0 && len(n.knownFaults()) == 0 {
		return nil, errors.New("the worker answered with neither a result nor a fault")
	}
	results, err := work.Results(report)
	if err != nil {
		return nil, err
	}
	reply := &Reply[R]{Results: results}
	if report.Library != nil {
		if err := json.Unmarshal(report.Library, &reply.Library); err != nil {
			return nil, fmt.Errorf("garbled facts about the library: %w", err)
		}
	}
	return reply, nil
}

func oneAtATime[U any](onUpdate func(*Node, U)) func(*Node, U) {
	if onUpdate == nil {
		return nil
	}
	var mutex sync.Mutex
	return func(n *Node, update U) {
		mutex.Lock()
		defer mutex.Unlock()
		onUpdate(n, update)
	}
}
