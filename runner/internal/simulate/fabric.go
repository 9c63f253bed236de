package simulate

import (
	"fmt"

	"muster/runner/internal/node/lifecycle"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/fabric"
	"muster/runner/internal/rdma"
	"muster/runner/internal/wire"
)

// A PortFault is what is wrong with an RDMA port. A port tells its peer of it in place of a key, so both ends act alike.
type PortFault uint32

// The faults of a port.
const (
	// PortDown shows in sysfs, and PortDead only in that nothing gets through.
	PortDown PortFault = iota + 1
	PortDead
	// PortSlow has 70% of the usual bandwidth, and PortLate ten times the latency.
	PortSlow
	PortLate
	// PortCorrupts changes the data that passes through it.
	PortCorrupts
	// PortWithoutGPUMemory cannot register any.
	PortWithoutGPUMemory
)

// portState is what a node's ports keep between the steps of a test.
type portState struct {
	test  fabric.Test
	peers fabric.ByRail[fabric.Endpoint]
	// moved says that the ports have carried traffic since the last inspection, and failed counts their failed tests.
	moved  bool
	failed [gpusPerNode]uint64
}

func (w *worker) describePorts(info *lifecycle.NodeInfo) {
	if w.ShowsPCI {
		info.PCI = probe.PCIPaths{}
	}
	for rail := range info.NICs {
		nic := &info.NICs[rail]
		if w.Ports[rail] == PortDown {
			nic.State = "DOWN"
		}
		if w.ShowsPCI {
			bridge := fmt.Sprintf("pci0000:%d0/0000:%[1]d0:01.1/", rail)
			info.PCI[nic.Device] = bridge + "nic"
			info.PCI[w.describeGPU(rail).BusID] = bridge + "gpu"
		}
	}
}

// portEvents has the retries of any loaded fabric, and the errors that a dead peer causes.
func (w *worker) portEvents() map[string]probe.PortEvents {
	if !w.ports.moved {
		return nil
	}
	events := map[string]probe.PortEvents{}
	for rail, failed := range w.ports.failed {
		var increases []probe.Increase
		for _, name := range []string{"out_of_sequence", "packet_seq_err", "local_ack_timeout_err"} {
			increases = append(increases, probe.Increase{Name: name, Meaning: rdma.Benign, By: 1 + w.noise.Uint64N(500)})
		}
		if failed > 0 {
			increases = append(increases, probe.Increase{Name: "req_transport_retries_exceeded", Meaning: rdma.Fault, By: failed})
		}
		events[fmt.Sprintf("mlx5_%d:1", rail)] = probe.PortEvents{Increases: increases}
	}
	w.ports = portState{}
	return events
}

func openPorts(t task[fabric.Setup, wire.None]) []fabric.Opened {
	if t.NoVerbs {
		return []fabric.Opened{{NoLibrary: "libibverbs was not found"}}
	}
	ports := fabric.ByRail[fabric.OpenPort]{}
	for rail := range t.request.Ports {
		var port fabric.OpenPort
		switch {
		case !t.request.GPU:
		case t.Ports[rail] == PortWithoutGPUMemory:
			port = fabric.OpenPort{GPU: t.describeGPU(rail).BusID, GPUError: "a simulated error"}
		default:
			port = fabric.OpenPort{GPU: t.describeGPU(rail).BusID, Registration: "dma-buf"}
		}
		ports[rail] = port
	}
	return []fabric.Opened{{Ports: ports}}
}

func preparePorts(t task[fabric.Plan, wire.None]) []fabric.ByRail[fabric.Prepared] {
	t.ports.test = t.request.Test
	prepared := fabric.ByRail[fabric.Prepared]{}
	for _, rail := range t.request.Rails {
		prepared[rail] = fabric.Prepared{Endpoint: fabric.Endpoint{Key: uint32(t.Ports[rail])}}
	}
	return []fabric.ByRail[fabric.Prepared]{prepared}
}

func connectPorts(t task[fabric.ByRail[fabric.Endpoint], wire.None]) []fabric.ByRail[fabric.Connected] {
	t.ports.peers = t.request
	connected := fabric.ByRail[fabric.Connected]{}
	for rail := range t.request {
		connected[rail] = fabric.Connected{}
	}
	return []fabric.ByRail[fabric.Connected]{connected}
}

func moveData(t task[fabric.ByRail[fabric.Role], wire.None]) []fabric.ByRail[fabric.Moved] {
	t.ports.moved = true
	results := fabric.ByRail[fabric.Moved]{}
	for rail := range gpusPerNode {
		if role, asked := t.request[rail]; asked {
			results[rail] = t.moveOn(rail, role)
		}
	}
	return []fabric.ByRail[fabric.Moved]{results}
}

func (w *worker) moveOn(rail int, role fabric.Role) fabric.Moved {
	either := func(fault PortFault) bool {
		return w.Ports[rail] == fault || PortFault(w.ports.peers[rail].Key) == fault
	}
	switch {
	case either(PortDead):
		w.ports.failed[rail]++
		return fabric.Moved{Error: "transport retry counter exceeded"}
	case either(PortCorrupts):
		return fabric.Moved{Error: "wrong data arrived", WrongData: true}
	}
	moved := fabric.Moved{Compared: 2 << 20}
	if !role.Active {
		return moved
	}
	moved.Posted = 48e9
	latency := w.ports.test.Latency
	usual := 385.0
	switch {
	case latency && either(PortLate):
		usual = 24
	case latency:
		usual = 2.4
	case either(PortSlow):
		usual *= 0.7
	}
	for half := range moved.Halves {
		moved.Halves[half] = usual * (1 + w.noise.NormFloat64()/100)
		moved.Figure += moved.Halves[half] / 2
	}
	if latency {
		moved.P99 = 1.3 * moved.Figure
		moved.Max = 5 * moved.Figure
	}
	return moved
}
