package gpu

import (
	"cmp"

	"muster/runner/internal/node/dl"
)

// A Graph is recorded work that can be launched again and again.
type Graph struct {
	stream            *Stream
	graph, executable uintptr
	launch            dl.Call
}

// Capture records what work launches on the stream, without running it.
func (s *Stream) Capture(work func() error) (*Graph, error) {
	// A library's other threads may allocate meanwhile, which the global mode forbids.
	const threadLocal = 1
	g := &Graph{stream: s}
	if err := s.Check("starting a graph capture", s.beginCapture(s.Handle, threadLocal)); err != nil {
		return nil, err
	}
	if err := work(); err != nil {
		return nil, err
	}
	if err := s.Check("ending a graph capture", s.endCapture(s.Handle, &g.graph)); err != nil {
		return nil, err
	}
	if err := s.Check("instantiating a graph", s.instantiate(&g.executable, g.graph, 0)); err != nil {
		return nil, err
	}
	g.launch = s.launchGraph.With(g.executable, s.Handle)
	return g, nil
}

// Launch starts the graph on the stream that it was captured from.
func (g *Graph) Launch() error { return g.stream.Check("launching a graph", g.launch.Run()) }

// Release destroys the graph. Its launches must have completed.
func (g *Graph) Release() error {
	s := g.stream
	return s.Check("destroying a graph", cmp.Or(s.destroyExec(g.executable), s.destroyGraph(g.graph)))
}
