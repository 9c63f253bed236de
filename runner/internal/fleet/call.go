package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/wire"
	"muster/schemas"
)

// A call holds the nodes of a view from a request until its last reply, or until the ranks
// have been killed after a failure. But for receive and post, one goroutine uses it.
type call struct {
	*Fleet
	limit Limit
	// id is that of the request.
	id wire.ID
	// onRanks says that the request runs work on ranks, which goes through phases of its own.
	onRanks bool
	// decode, if set, reads the updates and results in a report. It runs on the node's own
	// goroutine, and returns what is to be done with them on the goroutine of the call.
	decode func(*Node, wire.Report) (deliver func(), err error)

	events chan event
	done   chan struct{}
	// awaited is the latest command, and owing has the nodes that have yet to answer it.
	awaited wire.ID
	owing   map[*Node]bool
	// steps has the replies to Halt.
	steps map[*Node][]wire.Step
	// faulted says that some node has a fault, and decisive that one of the faults must be a cause.
	faulted, decisive bool
}

// An event is news of a node for the call in which it takes part.
type event struct {
	node                    *Node
	reply                   wire.ID
	steps                   []wire.Step
	advanced, faulted, gone bool
	deliver                 func()
}

func (f *Fleet) newCall(limit Limit) *call {
	return &call{
		Fleet: f, limit: limit, id: f.nextID(),
		events: make(chan event, 4*len(f.Nodes)), done: make(chan struct{}), steps: map[*Node][]wire.Step{},
	}
}

// attach makes the nodes report to this call. The caller must detach them again.
func (c *call) attach() {
	for _, n := range c.Nodes {
		n.mutex.Lock()
		busy := n.call != nil
		if !busy {
			n.call = c
		}
		if !busy && c.limit.Phase != "" {
			n.position = wire.Step{}
			n.position.Phase = c.limit.Phase
			n.followsRank = c.onRanks
		}
		n.mutex.Unlock()
		if busy {
			panic("fleet: node " + n.Name + " is in two calls at once")
		}
		c.noteFaults(n)
	}
}

func (c *call) detach() {
	close(c.done)
	for _, n := range c.Nodes {
		n.mutex.Lock()
		if n.call == c {
			n.call = nil
		}
		n.mutex.Unlock()
	}
}

// receive runs on the node's goroutine, so that the nodes' reports are decoded in parallel.
func (c *call) receive(n *Node, report wire.Report) {
	e := event{node: n, reply: report.Reply, steps: report.Steps, advanced: report.Advanced, faulted: report.Fault != nil}
	// Only a sign of life, which has a step, tells whether the ranks are connecting.
	if report.Steps != nil || report.Reply != 0 {
		n.connecting.Store(report.Connecting)
	}
	if c.decode != nil && (report.Reply == c.id || report.UpdatesOf == c.id) {
		deliver, err := c.decode(n, report)
		if err != nil {
			n.addFault(*wire.NodeFault(schemas.FailureError, "", err.Error()))
			e.faulted = true
		}
		e.deliver = deliver
	}
	if e.reply != 0 || e.advanced || e.faulted || e.deliver != nil {
		c.post(e)
	}
}

func (c *call) post(e event) {
	select {
	case c.events <- e:
	case <-c.done:
	}
}

func (c *call) noteFaults(n *Node) {
	for _, fault := range n.knownFaults() {
		c.faulted = true
		c.decisive = c.decisive || fault.decisive()
	}
}

// ask sends the commands, which all have one ID, to those of their nodes that are alive.
func (c *call) ask(id wire.ID, commands map[*Node]wire.Command) {
	c.awaited = id
	c.owing = make(map[*Node]bool, len(commands))
	for _, n := range c.Nodes {
		command, asked := commands[n]
		if asked && n.Alive() {
			c.owing[n] = true
			n.send(command)
		}
	}
}

// askAll sends a verb without a request to the nodes.
func (c *call) askAll(verb wire.Verb, nodes []*Node) {
	id := c.nextID()
	commands := make(map[*Node]wire.Command, len(nodes))
	for _, n := range nodes {
		commands[n] = wire.Command{ID: id, Verb: verb}
	}
	c.ask(id, commands)
}

func (c *call) answered() bool { return len(c.owing) == 0 }

// wait takes in events until enough returns true, the time is up, or ctx ends.
func (c *call) wait(ctx context.Context, limit Limit, enough func() bool) {
	deadline := c.clock.deadline(time.Duration(limit.Timeout))
	defer func() { deadline.Stop() }()
	// extended says that the deadline is the longer one for ranks that are connecting.
	extended := false
	reset := func(timeout schemas.Duration) {
		deadline.Stop()
		deadline = c.clock.deadline(time.Duration(timeout))
	}
	take := func(e event) {
		c.take(e)
		switch {
		case !e.advanced || !limit.WhileAdvancing:
		case extended:
			extended = false
			reset(limit.Timeout)
		default:
			deadline.restart()
		}
	}
	for !enough() {
		select {
		case <-ctx.Done():
			return
		case e := <-c.events:
			take(e)
		case <-deadline.C:
			// If events are waiting, it is the runner that is behind, and not the nodes.
			for range len(c.events) {
				take(<-c.events)
			}
			switch {
			case !deadline.passed():
			case extended:
				c.limit.Timeout = limit.ConnectTimeout
				c.limit.Setting = "timeouts.init, since a first call connects the ranks"
				return
			case limit.ConnectTimeout > limit.Timeout && c.connecting():
				extended = true
				reset(limit.ConnectTimeout - limit.Timeout)
			default:
				return
			}
		}
	}
}

// connecting reports whether a rank is in a first call, for which all others may be waiting.
func (c *call) connecting() bool {
	return slices.ContainsFunc(c.Nodes, func(n *Node) bool { return c.owing[n] && n.connecting.Load() })
}

func (c *call) take(e event) {
	if e.faulted || e.gone {
		c.noteFaults(e.node)
	}
	if e.deliver != nil {
		e.deliver()
	}
	if e.reply == c.awaited && e.steps != nil {
		c.steps[e.node] = e.steps
	}
	if e.reply == c.awaited || e.gone {
		delete(c.owing, e.node)
	}
}

// awaitCause waits a moment for a decisive fault, since a victim's error often
// arrives before the news of the death that caused it.
func (c *call) awaitCause(ctx context.Context) {
	const grace = schemas.Duration(600 * time.Millisecond)
	c.wait(ctx, Limit{Timeout: grace}, func() bool { return c.decisive })
}

// abort kills the ranks of all nodes, and returns what is known about the failure.
// Once ctx has ended it does not wait, but the nodes still get the commands.
func (c *call) abort(ctx context.Context) evidence {
	// A silent worker is lost within the heartbeat timeout, so one that is left after that is stuck.
	limit := Limit{Timeout: c.options.Timeouts.Heartbeat + schemas.Duration(time.Second)}

	// Every node notes where its ranks stand before any rank is killed, which would disturb the others.
	c.askAll(wire.Halt, c.Nodes)
	c.wait(ctx, limit, c.answered)
	stuck := map[*Node]bool{}
	if ctx.Err() == nil {
		stuck = c.owing
	}
	c.askAll(wire.Kill, c.Nodes)
	for n := range stuck {
		delete(c.owing, n)
	}
	c.wait(ctx, limit, c.answered)

	e := evidence{nodes: c.Nodes, phase: c.limit.Phase, onRanks: c.onRanks, stall: c.limit.describe()}
	if e.phase == "" && len(c.Nodes) > 0 {
		e.phase = c.Nodes[0].phase()
	}
	var unanswered []*Node
	for _, n := range c.Nodes {
		e.steps = append(e.steps, c.steps[n])
		e.faults = append(e.faults, n.knownFaults()...)
		if stuck[n] || c.owing[n] {
			unanswered = append(unanswered, n)
			n.clearFaults(c.awaited)
		} else {
			n.clearFaults(0)
		}
	}
	slices.SortStableFunc(e.faults, func(a, b nodeFault) int { return cmp.Compare(a.order, b.order) })
	if ctx.Err() == nil {
		c.loseStuck(unanswered)
	}
	return e
}

func (c *call) loseStuck(nodes []*Node) {
	for _, n := range nodes {
		// The call reads no more events, so the node must not post the loss to it.
		n.mutex.Lock()
		n.call = nil
		n.mutex.Unlock()
		n.lose(schemas.FailureNodeLost, "the worker is stuck, perhaps on a hung file system")
	}
}

// describe says which deadline has passed.
func (l Limit) describe() string {
	if l.WhileAdvancing {
		return fmt.Sprintf("no rank got any further for %v (%s)", l.Timeout, l.Setting)
	}
	return fmt.Sprintf("not done within %v (%s)", l.Timeout, l.Setting)
}
