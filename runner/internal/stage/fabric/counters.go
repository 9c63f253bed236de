package fabric

import (
	"cmp"
	"fmt"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// takeCounters records how the ports' counters grew, and lets a link that went down tell which end is at fault.
//
// A broken port makes the requests of its partners fail, and their counters show that.
// So those counters are taken out of after, lest the check of the counters name a healthy node.
func (s *survey) takeCounters(after []check.PostCaseHealth) {
	wentDown := map[int]bool{}
	for index, p := range s.ports {
		health := after[s.nodeOf(index)].Health
		if health == nil {
			continue
		}
		events, changed := health.Ports[p.name]
		if !changed {
			continue
		}
		for _, increase := range events.Increases {
			s.counter(increase.Name).Grew[index] += increase.By
		}
		wentDown[index] = events.Link != nil && events.Link.State != rdma.Active ||
			slices.ContainsFunc(events.Increases, func(increase probe.Increase) bool { return increase.Name == "link_downed" })
		if s.inBrokenTest[index] {
			events.Increases = slices.DeleteFunc(events.Increases, countsFailedRequests)
			health.Ports[p.name] = events
		}
	}
	for i := range s.faults {
		f := &s.faults[i]
		if len(f.ports) != 2 || wentDown[f.ports[0]] == wentDown[f.ports[1]] {
			continue
		}
		f.ports = slices.DeleteFunc(slices.Clone(f.ports), func(index int) bool { return !wentDown[index] })
		f.text = "went down, and " + f.text
	}
	for rail := range s.rails {
		s.blameLosses(rail)
	}
}

// blameLosses fails a rail that loses packets, even if noise has hidden what that does to its bandwidth.
// A port learns of the packets that its peer has missed, and so either may be the cause.
func (s *survey) blameLosses(rail int) {
	// Congestion in a healthy fabric loses far fewer, and timeouts, which a busy peer causes too, do not count.
	const leastLost, mostPerPacket, largestMTU = 8, 0.002, 4096
	if !s.finished || slices.ContainsFunc(s.faults, func(f fault) bool { return f.node == nil && f.rail == rail }) {
		return
	}
	members := s.tests[0].rails[rail].members
	for _, index := range members {
		lost := uint64(0)
		for _, counter := range s.counters {
			if countsLostPackets(counter.Name) {
				lost += counter.Grew[index]
			}
		}
		packets := s.ports[index].carried / int64(cmp.Or(s.ports[index].MTU, largestMTU))
		if lost < leastLost || packets == 0 || float64(lost) <= mostPerPacket*float64(packets) {
			continue
		}
		f := fault{FabricCase: reachCase, check: schemas.CheckFabricReach, rail: rail}
		f.text = fmt.Sprintf("loses packets: %s had %d sequence errors in %d packets", s.describe(index), lost, packets)
		if len(members) == 2 {
			f.ports = members
			f.eitherEnd = true
			s.blame(f)
			return
		}
		s.blame(f)
	}
}

// countsLostPackets knows what mlx5, bnxt_re, ionic and rxe call a peer's report of a gap in the sequence.
func countsLostPackets(counter string) bool {
	return slices.Contains([]string{"packet_seq_err", "seq_err_naks_rcvd", "req_rx_pkt_seq_err", "rcvd_seq_err"}, counter)
}

// countsFailedRequests tells those counters of faults from the ones that are about the port's own cable.
func countsFailedRequests(increase probe.Increase) bool {
	ofTheCable := []string{"link_downed", "link_error_recovery", "local_link_integrity_errors", "excessive_buffer_overrun_errors"}
	return increase.Meaning == rdma.Fault && !slices.Contains(ofTheCable, increase.Name)
}

func (s *survey) counter(name string) schemas.FabricCounter {
	for _, counter := range s.counters {
		if counter.Name == name {
			return counter
		}
	}
	s.counters = append(s.counters, schemas.FabricCounter{Name: name, Grew: make([]uint64, len(s.ports))})
	return s.counters[len(s.counters)-1]
}
