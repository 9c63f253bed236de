package fabric

import (
	"context"
	"fmt"
	"slices"

	"muster/runner/internal/rdma"
	"muster/runner/internal/stage"
	"muster/schemas"
)

// A link is the indexes of two ports, ascending.
type link [2]int

func linkOf(a, b int) link { return link{min(a, b), max(a, b)} }

func (l link) other(index int) int { return l[0] + l[1] - index }

// A reading is a link's figure in Gbit/s or µs.
type reading struct {
	figure, p99, max float64
	// halves has the figure for each half of the measurement, which shows the noise.
	halves [2]float64
	// If the ends took turns, the figure is that of the port poster, and otherWay is the better one of its peer.
	poster   int
	otherWay float64
}

// better reports whether a is a better figure than b, where 0 stands for none.
func better(latency bool, a, b float64) bool {
	if latency {
		return a > 0 && (b == 0 || a < b)
	}
	return a > b
}

// An outcome is what one measurement of a link gave. With a problem, its reading means nothing.
type outcome struct {
	reading
	compared, carried int64
	problem           *problem
}

// A problem is a measurement that broke.
type problem struct {
	text      string
	wrongData bool
	// culprit is set if only one of the two ports can be the cause.
	culprit *int
}

// A measurer runs one test on links that share no port, all at once.
type measurer func(ctx context.Context, c schemas.FabricCase, links []link) []outcome

// A fault is something that fails a check.
type fault struct {
	schemas.FabricCase
	check schemas.CheckName
	// ports has the one at fault, or the two ends of a link. Without any, the fault is that of a rail or a node.
	ports []int
	rail  int
	// eitherEnd says that nothing clears the ends of the link, so that both nodes count as at fault.
	eitherEnd bool
	// node is set for the fault of a whole node, such as one whose rank has crashed.
	node *int
	text string
	// expected and found are set for a figure that falls short.
	expected, found string
}

var reachCase = schemas.FabricCase{Test: schemas.FabricReachable, Memory: schemas.HostMemory}

// A survey runs all tests on a grid, and keeps what they find. It does no I/O but through its measurer.
type survey struct {
	*grid
	settings schemas.FabricConfig
	announce func(stage.Progress)

	tests  []*test
	faults []fault
	doubts []string
	// broken has the links that were found at fault, which are not worth another timeout.
	broken map[link]*problem
	// inBrokenTest has the ports whose queue pairs have failed, perhaps through no fault of their own.
	inBrokenTest map[int]bool
	// registrations lists the ways in which GPU memory was registered.
	registrations []string
	counters      []schemas.FabricCounter
	// finished says that every test has run to its end.
	finished bool
}

func newSurvey(settings schemas.FabricConfig, g *grid) *survey {
	return &survey{grid: g, settings: settings, announce: func(stage.Progress) {}, broken: map[link]*problem{}, inBrokenTest: map[int]bool{}}
}

func (s *survey) cases() []schemas.FabricCase {
	var cases []schemas.FabricCase
	for _, name := range s.settings.Tests {
		memories := s.settings.Memory
		if name == schemas.FabricReachable || name.Latency() {
			memories = []schemas.Memory{schemas.HostMemory}
		}
		for _, memory := range memories {
			cases = append(cases, schemas.FabricCase{Test: name, Memory: memory})
		}
	}
	return cases
}

// run keeps nothing of a test that ctx has cut short.
func (s *survey) run(ctx context.Context, measure measurer) {
	s.blameUnusable()
	cases := s.cases()
	for i, c := range cases {
		t := s.newTest(c, measure, float64(i)/float64(len(cases)))
		t.run(ctx)
		if ctx.Err() != nil {
			return
		}
		s.tests = append(s.tests, t)
	}
	s.doubtUncompared()
	s.finished = true
}

// blameUnusable finds the ports that no test could use. The preflight names them first, unless the config ignores its check.
func (s *survey) blameUnusable() {
	for index, p := range s.ports {
		text := ""
		switch {
		case p.out:
		case !rdma.Usable(p.NIC):
			text = "is " + p.State
		case p.LinkLayer == rdma.Ethernet && p.source.GID.Empty():
			text = fmt.Sprintf("has no address at GID %d; give its interface one, or correct NCCL_IB_GID_INDEX", p.source.GID.Index)
		}
		if text != "" {
			s.blame(fault{FabricCase: reachCase, check: schemas.CheckFabricReach, ports: []int{index}, text: text})
		}
	}
}

// blame records a fault. A port that is broken, and not merely slow or without GPU memory, is tested no further.
func (s *survey) blame(f fault) {
	if len(f.ports) > 0 {
		f.rail = s.railOf(f.ports[0])
	}
	if len(f.ports) == 1 {
		p := &s.ports[f.ports[0]]
		p.atFault = true
		p.out = p.out || f.check == schemas.CheckFabricReach || f.check == schemas.CheckFabricData
	}
	s.faults = append(s.faults, f)
}

func (s *survey) loseNode(node int, why string) {
	s.dropNode(node)
	s.faults = append(s.faults, fault{FabricCase: reachCase, check: schemas.CheckFabricReach, node: &node, text: why})
}

// blameProblem records a broken measurement against one port or both.
func (s *survey) blameProblem(c schemas.FabricCase, p *problem, f fault) {
	f.FabricCase = c
	f.check = schemas.CheckFabricReach
	if p.wrongData {
		f.check = schemas.CheckFabricData
	}
	f.text += p.text
	s.blame(f)
}

// doubtUncompared keeps a rail from passing on figures of which none was held against anything.
func (s *survey) doubtUncompared() {
	timed := s.tests[1:]
	for rail, name := range s.rails {
		measured := slices.ContainsFunc(timed, func(t *test) bool { return t.rails[rail].found.Usual > 0 })
		compared := slices.ContainsFunc(timed, func(t *test) bool { return t.rails[rail].compared })
		if measured && !compared {
			s.doubts = append(s.doubts, fmt.Sprintf("there is nothing to compare the figures of rail %d (%s) with; add nodes, or set fabric.limits", rail, name))
		}
	}
}
