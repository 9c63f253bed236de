// Package fleet drives the workers of a run in step, bounds every wait on them,
// and tells the cause of a failure from its victims.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"muster/runner/internal/launch"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// A Fleet is the workers of one run. It is used from one goroutine.
type Fleet struct {
	Nodes []*Node
	// Revoked tells whether the nodes have been taken from the run, as by a scheduler. If so
	// it has ended the run's context, and no node is to blame. It may be called from any goroutine.
	Revoked func() bool

	ranksPerNode int
	timeouts     schemas.Timeouts
	onLog        func(node string, lines []string)
	events       chan event
	life         context.Context
	end          context.CancelFunc

	// faults are those since the last Abort, in the order in which they came.
	faults []nodeFault
	// phase is that of the latest command, for a node that cannot tell its own.
	phase schemas.Phase
	// inJob says that the latest command with a phase runs a job, which has phases of its own.
	inJob bool
	// whole is the fleet that this one is a team of, if any.
	whole *Fleet
}

// Member is a node to start.
type Member struct {
	Name   string
	Launch func(ctx context.Context, log func(line string)) (*launch.Link, error)
}

// Start launches all workers at once. onLog is called from any goroutine.
func Start(ctx context.Context, members []Member, ranksPerNode int, timeouts schemas.Timeouts, onLog func(node string, lines []string)) *Fleet {
	f := &Fleet{ranksPerNode: ranksPerNode, timeouts: timeouts, onLog: onLog, events: make(chan event, 4*len(members)), phase: schemas.PhaseUpload}
	f.Revoked = func() bool { return false }
	f.life, f.end = context.WithCancel(context.Background())
	var launches sync.WaitGroup
	for i, member := range members {
		n := &Node{Name: member.Name, Index: i, commands: make(chan wire.Command, 16)}
		f.Nodes = append(f.Nodes, n)
		launches.Go(func() {
			link, err := member.Launch(ctx, func(line string) { f.log(n, []string{line}) })
			if err != nil {
				n.LaunchError = launch.AsError(err)
				return
			}
			n.link = link
			go n.write(f.life, time.Duration(timeouts.Heartbeat))
			go f.read(n)
		})
	}
	launches.Wait()
	return f
}

func (f *Fleet) log(n *Node, lines []string) {
	if len(lines) > 0 {
		n.remember(lines)
		f.onLog(n.Name, lines)
	}
}

func (f *Fleet) post(e event) {
	select {
	case f.events <- e:
	case <-f.life.Done():
	}
}

// A Request is a command for every living worker.
type Request struct {
	Phase   schemas.Phase
	Command func(*Node) wire.Command
	// Patience bounds the wait. With WhileAdvancing it starts anew whenever any rank gets further.
	Patience       schemas.Duration
	WhileAdvancing bool
	// Setting names the config key that Patience comes from.
	Setting string
	// Watch, if set, sees every report.
	Watch func(*Node, wire.Report)
}

// Same makes a request's command when it is the same for all nodes.
func Same(command wire.Command) func(*Node) wire.Command {
	return func(*Node) wire.Command { return command }
}

// ask sends a request and takes in events until every worker has replied or is
// gone, time is up, or ctx ends. With failFast, a fault ends the wait too. It
// returns the replies by node, and the nodes that still owe one.
func (f *Fleet) ask(ctx context.Context, request Request, failFast bool) (replies []wire.Report, owing map[*Node]wire.Verb) {
	replies, owing = make([]wire.Report, len(f.Nodes)), map[*Node]wire.Verb{}
	if request.Phase != "" {
		f.phase, f.inJob = request.Phase, false
	}
	for _, n := range f.Nodes {
		if n.Alive() {
			command := request.Command(n)
			owing[n], f.inJob = command.Verb, f.inJob || command.Job != nil
			select {
			case n.commands <- command:
			default: // its link is blocked, so its silence will be reported
			}
		}
	}
	patience := time.NewTimer(time.Duration(request.Patience))
	defer patience.Stop()
	for len(owing) > 0 && (!failFast || len(f.faults) == 0) {
		select {
		case <-ctx.Done():
			return replies, owing
		case <-patience.C:
			if !f.behind() {
				return replies, owing
			}
			patience.Reset(100 * time.Millisecond) // the runner is behind, not the nodes
		case e := <-f.events:
			f.note(e, request.Watch)
			if verb, owes := owing[e.node]; owes && (e.gone || e.Reply == verb) {
				replies[f.Place(e.node)] = e.Report
				delete(owing, e.node)
			}
			if request.WhileAdvancing && e.Advanced {
				patience.Reset(time.Duration(request.Patience))
			}
		}
	}
	return replies, owing
}

func (f *Fleet) note(e event, watch func(*Node, wire.Report)) {
	n := e.node
	if len(e.Steps) > 0 {
		n.lastStep = e.Steps[0]
	}
	if e.Reply == wire.Exit {
		n.farewell = &e.Report
	}
	if e.gone {
		e.Fault.Phase = f.phase
		if f.inJob && n.lastStep.Phase != "" {
			e.Fault.Position = n.lastStep.Position
		}
		n.lost = e.Fault
	}
	if e.Fault != nil {
		f.faults = append(f.faults, nodeFault{n, *e.Fault})
	}
	if watch != nil {
		watch(n, e.Report)
	}
}

// Survey asks all workers and lets each succeed or fail on its own. It returns
// the replies and the failures by node.
func (f *Fleet) Survey(ctx context.Context, request Request) ([]wire.Report, map[*Node]*schemas.Failure) {
	replies, owing := f.ask(ctx, request, false)
	failures := map[*Node]*schemas.Failure{}
	if ctx.Err() != nil || len(f.faults)+len(owing) == 0 {
		return replies, failures
	}
	all := f.abort(ctx, request)
	if f.Revoked() {
		return replies, failures
	}
	for i, n := range f.Nodes {
		own := all
		own.steps, own.nodes = all.steps[i:i+1], f.Nodes[i:i+1]
		own.faults = slices.DeleteFunc(slices.Clone(all.faults), func(fault nodeFault) bool { return fault.node != n })
		if _, silent := owing[n]; silent || len(own.faults) > 0 {
			failures[n] = own.blame()
		}
	}
	return replies, failures
}

// Together has all workers do something that one's failure spoils for all. On a
// failure, or when ctx ends, the replies are incomplete; a failure has also killed every rank.
func (f *Fleet) Together(ctx context.Context, request Request) ([]wire.Report, *schemas.Failure) {
	replies, owing := f.ask(ctx, request, true)
	if len(f.faults) == 0 && (len(owing) == 0 || ctx.Err() != nil) {
		return replies, nil
	}
	// A victim's error often comes before the news of the death that caused it.
	const grace = 600 * time.Millisecond
	for over := time.After(grace); len(f.faults) > 0 && !slices.ContainsFunc(f.faults, nodeFault.decisive) && over != nil; {
		select {
		case e := <-f.events:
			f.note(e, request.Watch)
		case <-over:
			over = nil
		}
	}
	all := f.abort(ctx, request)
	if f.Revoked() {
		return replies, nil
	}
	return replies, all.blame()
}

// abort kills all ranks after a request has gone wrong, and returns what is known.
func (f *Fleet) abort(ctx context.Context, failed Request) evidence {
	e := evidence{nodes: f.Nodes, phase: f.phase, inJob: f.inJob, stall: fmt.Sprintf("not done within %v (%s)", failed.Patience, failed.Setting)}
	if failed.WhileAdvancing {
		e.stall = fmt.Sprintf("no rank got any further for %v (%s)", failed.Patience, failed.Setting)
	}
	// A silent worker is lost within the heartbeat timeout; one that beats but does not answer, just after.
	tell := func(verb wire.Verb) []wire.Report {
		patience := f.timeouts.Heartbeat + schemas.Duration(time.Second)
		replies, owing := f.ask(ctx, Request{Command: Same(wire.Command{Verb: verb}), Patience: patience, Watch: failed.Watch}, false)
		for n := range owing {
			if ctx.Err() == nil {
				n.lost = wire.NodeFault(schemas.FailureNodeLost, f.phase, "the worker is stuck, perhaps on a hung file system")
			}
		}
		return replies
	}
	// Every node is looked at before any kills its ranks, which would disturb the others'.
	for _, reply := range tell(wire.Halt) {
		e.steps = append(e.steps, reply.Steps)
	}
	tell(wire.Kill)
	e.faults, f.faults = f.faults, nil
	return e
}

// Abort kills all ranks.
func (f *Fleet) Abort(ctx context.Context) { f.abort(ctx, Request{}) }

// Inspect returns each node's report; it has no health if the node does not tell.
func (f *Fleet) Inspect(ctx context.Context) []wire.Report {
	replies, _ := f.ask(ctx, Request{Command: Same(wire.Command{Verb: wire.Inspect}), Patience: f.timeouts.Progress}, false)
	return replies
}

// Loss describes the first worker that has gone away, or is nil.
func (f *Fleet) Loss() *schemas.Failure {
	for _, n := range f.Nodes {
		if n.lost != nil {
			return f.LossOf(n)
		}
	}
	return nil
}

// LossOf describes how a node's worker has gone away, or is nil.
func (f *Fleet) LossOf(n *Node) *schemas.Failure {
	if n.lost == nil || f.Revoked() {
		return nil
	}
	return evidence{nodes: f.Nodes, faults: []nodeFault{{n, *n.lost}}}.blame()
}

// NodeOf returns the node that has a rank.
func (f *Fleet) NodeOf(rank int) *Node { return f.Nodes[rank/f.ranksPerNode] }
