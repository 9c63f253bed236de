package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/runner/internal/cluster"
	"muster/runner/internal/fleet"
	work "muster/runner/internal/node/workload/fabric"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// ranks runs a survey's measurements on the nodes, all of which take each step together.
type ranks struct {
	*survey
	group *cluster.Group
}

// callNodes gives a step to the nodes that have a request. A node that fails it is out of all later ones.
func callNodes[Q, R any](ctx context.Context, r *ranks, step wire.Work[Q, wire.None, R], limit fleet.Limit, requests map[int]*Q) map[int]R {
	replies, err := cluster.CallEach(ctx, r.group, step, func(place int, _ *fleet.Node) *Q { return requests[place] }, limit, nil)
	results := map[int]R{}
	if err != nil {
		return results
	}
	for _, node := range slices.Sorted(maps.Keys(requests)) {
		reply := replies[node]
		if reply.Failure != nil {
			r.loseNode(node, reply.Failure.String())
		} else if result := reply.Result(); result != nil {
			results[node] = *result
		}
	}
	return results
}

// byNode sorts the values of some ports into a request for each node.
func byNode[T any](g *grid, values map[int]T) map[int]*work.ByRail[T] {
	requests := map[int]*work.ByRail[T]{}
	for index, value := range values {
		node := g.nodeOf(index)
		if requests[node] == nil {
			requests[node] = &work.ByRail[T]{}
		}
		(*requests[node])[g.railOf(index)] = value
	}
	return requests
}

// open returns an error if no node can be tested.
func (r *ranks) open(ctx context.Context) error {
	wanted := map[int]work.Port{}
	for index, p := range r.ports {
		if !p.out {
			wanted[index] = work.Port{Device: p.Device, Number: p.Port, Source: p.source}
		}
	}
	withGPU := slices.Contains(r.settings.Memory, schemas.GPUMemory)
	setups := map[int]*work.Setup{}
	for node, ports := range byNode(r.grid, wanted) {
		setups[node] = &work.Setup{Ports: *ports, Size: r.settings.Size, QueuePairs: r.settings.QueuePairs, GPU: withGPU}
	}
	opened := callNodes(ctx, r, work.Open, r.group.InitLimit(schemas.PhaseInit), setups)

	var noLibrary []error
	for _, node := range slices.Sorted(maps.Keys(opened)) {
		if reason := opened[node].NoLibrary; reason != "" {
			noLibrary = append(noLibrary, fmt.Errorf("%s: %s", r.nodes[node].Name, reason))
			r.doubts = append(r.doubts, noLibrary[len(noLibrary)-1].Error())
			r.dropNode(node)
		}
		for _, rail := range slices.Sorted(maps.Keys(opened[node].Ports)) {
			r.noteOpened(r.index(node, rail), opened[node].Ports[rail])
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case len(noLibrary) > 0 && len(noLibrary) == len(setups):
		return noLibrary[0]
	case len(r.faults) > 0 && !slices.ContainsFunc(r.ports, func(p port) bool { return !p.out }):
		// What fails on every node is the fault of none.
		return errors.New("no RDMA port could be opened; " + r.sentence(r.faults[0]))
	default:
		return nil
	}
}

func (r *ranks) noteOpened(index int, opened work.OpenPort) {
	p := &r.ports[index]
	p.software = opened.Software
	p.hasGPU = opened.Registration != ""
	switch {
	case opened.Error != "":
		r.blame(fault{FabricCase: reachCase, check: schemas.CheckFabricReach, ports: []int{index}, text: "cannot be opened: " + opened.Error})
	case opened.GPUError != "":
		text := fmt.Sprintf("cannot register memory of GPU %s: %s", opened.GPU, opened.GPUError)
		r.blame(fault{FabricCase: reachCase, check: schemas.CheckFabricGPUMemory, ports: []int{index}, text: text})
	case p.hasGPU && !slices.Contains(r.registrations, opened.Registration):
		r.registrations = append(r.registrations, opened.Registration)
	}
}

// testOf says what the two ends do.
func (r *ranks) testOf(c schemas.FabricCase) work.Test {
	test := work.Test{
		Operation: work.Write, Memory: c.Memory, Size: r.settings.Size, QueuePairs: r.settings.QueuePairs,
		Duration: time.Duration(r.settings.Duration), Timeout: time.Duration(r.settings.Timeout),
	}
	switch c.Test {
	case schemas.FabricRead, schemas.FabricReadBoth, schemas.FabricReadLatency:
		test.Operation = work.Read
	case schemas.FabricSend, schemas.FabricSendBoth, schemas.FabricSendLatency:
		test.Operation = work.Send
	}
	switch {
	case c.Test == schemas.FabricReachable:
		// The messages fill several packets, so a switch with too small an MTU shows.
		test.Size = 16 << 10
		test.QueuePairs = 1
		test.Duration = 0
	case c.Test.Latency():
		test.Latency = true
		test.Size = 8
		test.QueuePairs = 1
	}
	return test
}

// measure implements [measurer]. Unless both ends post at once, they take turns.
func (r *ranks) measure(ctx context.Context, c schemas.FabricCase, links []link) []outcome {
	outcomes := make([]outcome, len(links))
	turns := [][2]work.Role{{{Active: true}, {}}, {{}, {Active: true}}}
	if c.Test.BothWays() || c.Test == schemas.FabricReachable {
		turns = [][2]work.Role{{{Active: true}, {Active: true}}}
	}
	for _, roles := range turns {
		t := turn{ranks: r, test: r.testOf(c), links: links, outcomes: outcomes}
		t.move(ctx, roles, t.connect(ctx, t.prepare(ctx)))
	}
	return outcomes
}

// A turn takes links through one measurement. A link that has a problem takes no further step.
type turn struct {
	*ranks
	test     work.Test
	links    []link
	outcomes []outcome
}

// eachEnd calls do for both ends of the links that have had no problem so far.
func (t turn) eachEnd(do func(o *outcome, side, own, peer int)) {
	for i, l := range t.links {
		for side := range l {
			if t.outcomes[i].problem == nil {
				do(&t.outcomes[i], side, l[side], l[1-side])
			}
		}
	}
}

// answerOf returns a port's result. If its node gave none, it notes that as the link's problem.
func answerOf[R any](g *grid, results map[int]work.ByRail[R], o *outcome, index int) (R, bool) {
	result, answered := results[g.nodeOf(index)][g.railOf(index)]
	if !answered {
		o.problem = &problem{text: "its node did not answer", culprit: &index}
	}
	return result, answered
}

func (t turn) prepare(ctx context.Context) map[int]work.Endpoint {
	plans := map[int]*work.Plan{}
	t.eachEnd(func(_ *outcome, _, own, _ int) {
		node := t.nodeOf(own)
		if plans[node] == nil {
			plans[node] = &work.Plan{Test: t.test}
		}
		plans[node].Rails = append(plans[node].Rails, t.railOf(own))
	})
	results := callNodes(ctx, t.ranks, work.Prepare, t.group.InitLimit(schemas.PhaseInit), plans)
	endpoints := map[int]work.Endpoint{}
	t.eachEnd(func(o *outcome, _, own, _ int) {
		prepared, _ := answerOf(t.grid, results, o, own)
		endpoints[own] = prepared.Endpoint
		if prepared.Error != "" {
			o.problem = &problem{text: prepared.Error, culprit: &own}
		}
	})
	return endpoints
}

func (t turn) connect(ctx context.Context, endpoints map[int]work.Endpoint) map[int]work.ByRail[work.Connected] {
	peers := map[int]work.Endpoint{}
	t.eachEnd(func(_ *outcome, _, own, peer int) { peers[own] = endpoints[peer] })
	return callNodes(ctx, t.ranks, work.Connect, t.group.InitLimit(schemas.PhaseInit), byNode(t.grid, peers))
}

func (t turn) move(ctx context.Context, roles [2]work.Role, connected map[int]work.ByRail[work.Connected]) {
	t.eachEnd(func(o *outcome, _, own, _ int) {
		// RoCE looks for the peer while it connects, so either end may be the cause.
		if result, _ := answerOf(t.grid, connected, o, own); result.Error != "" {
			o.problem = &problem{text: t.nameOf(own).Node + " reports: " + result.Error}
		}
	})
	requests := map[int]work.Role{}
	t.eachEnd(func(_ *outcome, side, own, _ int) { requests[own] = roles[side] })
	// The ports keep the time themselves. This limit is for one that hangs in the driver.
	limit := fleet.Limit{
		Phase: schemas.PhaseTimed, Setting: "fabric.duration, twice fabric.timeout, and timeouts.progress",
		Timeout: t.settings.Duration + 2*t.settings.Timeout + t.group.Config.Run.Timeouts.Progress,
	}
	results := callNodes(ctx, t.ranks, work.Move, limit, byNode(t.grid, requests))

	for i, l := range t.links {
		o := &t.outcomes[i]
		var ends [2]work.Moved
		for side := range l {
			if o.problem == nil {
				ends[side], _ = answerOf(t.grid, results, o, l[side])
			}
		}
		if o.problem == nil {
			o.problem = t.problemOf(l, roles, ends)
		}
		if o.problem == nil {
			o.add(t.test.Latency, l, ends)
		}
	}
}

// problemOf prefers wrong data, and then the word of an active end, which knows more than that it has waited.
func (t turn) problemOf(l link, roles [2]work.Role, ends [2]work.Moved) *problem {
	sides := []int{0, 1}
	if ends[1].WrongData || !roles[0].Active && !ends[0].WrongData {
		sides = []int{1, 0}
	}
	for _, side := range sides {
		if end := ends[side]; end.Error != "" {
			return &problem{text: t.nameOf(l[side]).Node + " reports: " + end.Error, wrongData: end.WrongData}
		}
	}
	for side, role := range roles {
		receiver := 1 - side
		if t.test.Operation == work.Read {
			receiver = side
		}
		if role.Active && (ends[side].Figure <= 0 || ends[receiver].Compared == 0) {
			return &problem{text: "no data was timed and compared"}
		}
	}
	return nil
}

// add takes in one turn. Both ways at once add up, as in perftest. Of two turns the worse counts.
func (o *outcome) add(latency bool, l link, ends [2]work.Moved) {
	o.compared += ends[0].Compared + ends[1].Compared
	o.carried += ends[0].Posted + ends[1].Posted
	sum := reading{
		figure: ends[0].Figure + ends[1].Figure, p99: ends[0].P99 + ends[1].P99, max: ends[0].Max + ends[1].Max,
		halves: [2]float64{ends[0].Halves[0] + ends[1].Halves[0], ends[0].Halves[1] + ends[1].Halves[1]},
	}
	if o.figure == 0 {
		o.reading = sum
		return
	}
	// In the second turn, the link's second port posts.
	if better(latency, sum.figure, o.figure) {
		o.otherWay = sum.figure
		o.poster = l[0]
		return
	}
	sum.otherWay = o.figure
	sum.poster = l[1]
	o.reading = sum
}
