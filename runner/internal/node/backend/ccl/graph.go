package ccl

import (
	"cmp"

	"muster/runner/internal/node/backend"
)

type graphAPI struct {
	beginCapture func(stream uintptr, mode int32) int32
	endCapture   func(stream uintptr, graph *uintptr) int32
	instantiate  func(executable *uintptr, graph uintptr, flags uint64) int32
	destroyExec  func(executable uintptr) int32
	destroyGraph func(graph uintptr) int32
	launchGraph  symbol
}

func (g *graphAPI) bindGraphs(need func(hip, cuda string) symbol) {
	bind(&g.beginCapture, need("hipStreamBeginCapture", "cuStreamBeginCapture_v2"))
	bind(&g.endCapture, need("hipStreamEndCapture", "cuStreamEndCapture"))
	bind(&g.instantiate, need("hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags"))
	bind(&g.destroyExec, need("hipGraphExecDestroy", "cuGraphExecDestroy"))
	bind(&g.destroyGraph, need("hipGraphDestroy", "cuGraphDestroy"))
	g.launchGraph = need("hipGraphLaunch", "cuGraphLaunch")
}

// Capture implements [backend.Backend].
func (b *Backend) Capture(calls func() error) (backend.Graph, error) {
	// The library's other threads may allocate meanwhile, which the global mode forbids.
	const threadLocal = 1
	d := b.device
	var graph, executable uintptr
	if err := d.check("starting a graph capture", d.beginCapture(d.stream, threadLocal)); err != nil {
		return backend.Graph{}, err
	}
	if err := calls(); err != nil {
		return backend.Graph{}, err
	}
	if err := d.check("ending a graph capture", d.endCapture(d.stream, &graph)); err != nil {
		return backend.Graph{}, err
	}
	err := d.check("instantiating a graph", d.instantiate(&executable, graph, 0))
	launch := d.launchGraph.with(executable, d.stream)
	return backend.Graph{
		Launch: func() error { return d.check("launching a graph", launch.run()) },
		Release: func() error {
			return d.check("destroying a graph", cmp.Or(d.destroyExec(executable), d.destroyGraph(graph)))
		},
	}, err
}
