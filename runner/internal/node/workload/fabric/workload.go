package fabric

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/verbs"
	"muster/runner/internal/node/workload"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// Workloads returns a rank's side of the steps.
func Workloads() []workload.OnRank {
	n := &node{}
	return []workload.OnRank{
		{Handler: wire.Handle(Open, n.open)},
		{Handler: wire.Handle(Prepare, n.prepare)},
		{Handler: wire.Handle(Connect, n.connect)},
		{Handler: wire.Handle(Move, n.move)},
	}
}

// A node has the ports that are open.
type node struct{ ports ByRail[*port] }

// A port has a thread of its own, on which all its work is done.
type port struct {
	Port
	jobs   chan func()
	verbs  *verbs.Port
	areas  map[schemas.Memory]*area
	queues requestMemory
	// end is that of the current test, or nil.
	end *end
}

func newPort(settings Port) *port {
	p := &port{Port: settings, jobs: make(chan func()), areas: map[schemas.Memory]*area{}}
	go func() {
		runtime.LockOSThread()
		for job := range p.jobs {
			job()
		}
	}()
	return p
}

// onPorts does a step on each port's own thread, and waits for all.
func onPorts[Q, R any](n *node, requests ByRail[Q], step func(*port, Q) R) (ByRail[R], error) {
	for rail := range requests {
		if n.ports[rail] == nil {
			return nil, errors.New("the port of a rail was not opened")
		}
	}
	results := ByRail[R]{}
	var mutex sync.Mutex
	var running sync.WaitGroup
	for rail, request := range requests {
		p := n.ports[rail]
		running.Add(1)
		p.jobs <- func() {
			defer running.Done()
			result := step(p, request)
			mutex.Lock()
			defer mutex.Unlock()
			results[rail] = result
		}
	}
	running.Wait()
	return results, nil
}

func (n *node) open(r *workload.Rank, setup Setup, _ func(wire.None)) (Opened, error) {
	r.Tracker.Enter(schemas.PhaseInit, 0)
	library, err := verbs.Load()
	if err != nil {
		return Opened{NoLibrary: err.Error()}, nil //nolint:nilerr // It is no fault of the fabric.
	}
	// The ports' threads spin. Each needs a processor in Go's scheduler, and so does the rank's heartbeat.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), len(setup.Ports)+2))

	gpus := ByRail[int]{}
	n.ports = ByRail[*port]{}
	for rail, settings := range setup.Ports {
		n.ports[rail] = newPort(settings)
		gpus[rail] = noGPU
	}
	if setup.GPU {
		gpus, err = nearestGPUs(r.GPU, setup.Ports)
		if err != nil {
			return Opened{}, err
		}
	}
	ports, err := onPorts(n, gpus, func(p *port, ordinal int) OpenPort {
		opened := OpenPort{Software: p.emulated()}
		opened.Error = textOf(p.open(library, setup))
		if opened.Error == "" && ordinal != noGPU {
			opened.GPUError = textOf(p.addGPUMemory(r, ordinal, setup, &opened))
		}
		return opened
	})
	return Opened{Ports: ports}, err
}

func (p *port) sysfs() string { return filepath.Join("/sys/class/infiniband", p.Device) }

func (p *port) emulated() bool {
	target, _ := os.Readlink(p.sysfs())
	return strings.Contains(target, "/virtual/")
}

func (p *port) open(library *verbs.Library, setup Setup) (err error) {
	// The memory is first touched from this thread, and so lies on the NIC's NUMA node too.
	if device, err := os.Readlink(p.sysfs() + "/device"); err == nil {
		gpu.BindNear(filepath.Base(device))
	}
	p.verbs, err = library.Open(p.Device, p.Number)
	if err != nil {
		return err
	}
	p.queues, err = newRequestMemory(setup.QueuePairs)
	if err != nil {
		return err
	}
	memory, err := dl.OffHeap[byte](areaBytes(setup))
	if err != nil {
		return err
	}
	host := &area{address: dl.AddressOf(&memory[0]), host: memory}
	p.areas[schemas.HostMemory] = host
	host.keys, err = p.verbs.Register(host.address, len(memory))
	return err
}

func (n *node) prepare(r *workload.Rank, plan Plan, _ func(wire.None)) (ByRail[Prepared], error) {
	r.Tracker.Enter(schemas.PhaseInit, plan.Size)
	tests := ByRail[Test]{}
	for _, rail := range plan.Rails {
		tests[rail] = plan.Test
	}
	return onPorts(n, tests, func(p *port, test Test) Prepared {
		endpoint, err := p.prepare(test)
		return Prepared{Error: textOf(err), Endpoint: endpoint}
	})
}

func (n *node) connect(_ *workload.Rank, peers ByRail[Endpoint], _ func(wire.None)) (ByRail[Connected], error) {
	return onPorts(n, peers, func(p *port, peer Endpoint) Connected { return Connected{Error: textOf(p.connect(peer))} })
}

func (n *node) move(r *workload.Rank, roles ByRail[Role], _ func(wire.None)) (ByRail[Moved], error) {
	r.Tracker.Enter(schemas.PhaseTimed, 0)
	return onPorts(n, roles, func(p *port, role Role) Moved {
		if p.end == nil {
			return Moved{Error: errNotPrepared.Error()}
		}
		moved, err := p.end.run(role)
		if err != nil {
			// Some devices would send again for ever, and disturb the tests that follow.
			_ = p.disconnect()
			return Moved{Error: err.Error(), WrongData: errors.Is(err, errWrongData)}
		}
		return moved
	})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
