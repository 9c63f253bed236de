package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/rdma"
	"muster/schemas"
)

// PostCaseHealth is what one node reports after a case.
type PostCaseHealth struct {
	// Health is nil if the node did not answer.
	Health *probe.Health
	// Library is what the collective library chose, loaded and warned of.
	Library backend.LibraryFacts
}

// inspected calls judge for each node that answered after the case, and records the others as unknown.
func (in input) inspected(f *Findings, judge func(Node, *probe.Health)) {
	for i, n := range in.Nodes {
		if n.Info == nil || in.after[i].Health == nil {
			f.Unknownf(n.Name, "did not answer")
		} else {
			judge(n, in.after[i].Health)
		}
	}
}

func kernelLog(in input, f *Findings) string {
	in.inspected(f, func(n Node, health *probe.Health) {
		for _, line := range health.Errors {
			f.Failf(n.Name, "%s", line)
		}
		for _, down := range health.LinksDown {
			if in.unusedLink(n, down.Name) {
				f.Notef(n.Name, "on a port that the library does not use: %s", down.Line)
			} else {
				f.Fail(schemas.Finding{Node: n.Name, Subject: down.Name, Found: down.Line})
			}
		}
		for _, line := range health.Warnings {
			f.Notef(n.Name, "warning: %s", line)
		}
		for _, line := range health.Ignored {
			f.Notef(n.Name, "ignored by the config: %s", line)
		}
		if health.LogProblem != "" {
			f.Unknownf(n.Name, "%s", health.LogProblem)
		}
	})
	return "no new errors"
}

// unusedLink reports whether an interface or device belongs to RDMA ports that the
// library leaves alone while it uses others. Without any port in use, sockets may run over it.
func (in input) unusedLink(n Node, name string) bool {
	hasName := func(nic schemas.NIC) bool { return nic.Device == name || nic.Interface == name }
	inUse := in.portsInUse(n)
	return len(inUse) > 0 && slices.ContainsFunc(n.Info.NICs, hasName) && !slices.ContainsFunc(inUse, hasName)
}

func withoutPorts(in input) string {
	if in.onEveryNode(func(n Node) bool { return len(n.Info.NICs) == 0 }) {
		return "no node has an RDMA port"
	}
	return ""
}

func rdmaCounters(in input, f *Findings) string {
	in.inspected(f, func(n Node, health *probe.Health) {
		if health.CountersRead == 0 {
			f.Unknownf(n.Name, "shows no RDMA error counters")
		}
		inUse := in.portsInUse(n)
		for _, nic := range n.Info.NICs {
			events := health.Ports[rdma.Name(nic)]
			used := slices.Contains(inUse, nic)
			judgeIncreases(f, n.Name, nic, used, events.Increases, health.Elapsed)
			if used {
				judgeLink(f, n.Name, nic, events.Link)
			}
			if used && health.CountersRead > 0 {
				judgeBlindCounters(f, n.Name, rdma.Name(nic), events)
			}
		}
	})
	return "no error counter grew"
}

// allowedBitErrors is what a bit error rate of 1e-12 gives, which is ibdiagnet's
// default limit. The floor keeps one burst from failing a short case.
func allowedBitErrors(rateGbps float64, elapsed time.Duration) uint64 {
	const bitErrorRate, floor = 1e-12, 10
	return uint64(max(floor, bitErrorRate*rateGbps*1e9*elapsed.Seconds()))
}

func judgeIncreases(f *Findings, node string, nic schemas.NIC, used bool, increases []probe.Increase, elapsed time.Duration) {
	name := rdma.Name(nic)
	for _, increase := range increases {
		finding := schemas.Finding{
			Node: node, Subject: name, Expected: "no growth", Found: fmt.Sprintf("%s grew by %d", increase.Name, increase.By),
			Message: fmt.Sprintf("%s of port %s grew by %d", increase.Name, name, increase.By),
		}
		faulty := increase.Meaning == rdma.Fault
		allowed := allowedBitErrors(nic.RateGbps, elapsed)
		if increase.Meaning == rdma.BitErrors && increase.By > allowed {
			faulty = true
			finding.Expected = fmt.Sprint("growth of at most ", allowed)
			finding.Message += fmt.Sprintf(" in %v, where a healthy link has at most %d; check its cable", elapsed.Round(time.Second), allowed)
		}
		f.failOrNote(faulty && used, finding)
	}
}

// judgeLink holds a port to the state and rate that the preflight saw. A port
// that stays down thus fails each later case too, which the library would run without it.
func judgeLink(f *Findings, node string, nic schemas.NIC, link *probe.Link) {
	name := rdma.Name(nic)
	switch {
	case link == nil:
	case link.State != rdma.Active:
		state := cmp.Or(link.State, "gone")
		f.Fail(schemas.Finding{
			Node: node, Subject: name, Expected: rdma.Active, Found: state,
			Message: fmt.Sprintf("port %s was active at the start, and is now %s", name, state),
		})
	case link.RateGbps < nic.RateGbps:
		f.Fail(schemas.Finding{
			Node: node, Subject: name, Expected: gbps(nic.RateGbps), Found: gbps(link.RateGbps),
			Message: fmt.Sprintf("port %s has slowed from %g to %g Gbit/s", name, nic.RateGbps, link.RateGbps),
		})
	}
}

// judgeBlindCounters records the counters that would not have shown an error.
func judgeBlindCounters(f *Findings, node, port string, events probe.PortEvents) {
	if events.NoCounters {
		f.Unknownf(node, "port %s shows no error counters", port)
	}
	for _, counter := range events.Saturated {
		f.Unknownf(node, "%s of port %s is at its maximum, and cannot count further errors; reset it, for example with perfquery -R", counter, port)
	}
	for _, counter := range events.Reset {
		f.Unknownf(node, "%s of port %s was reset during the case", counter, port)
	}
}
