package check

import (
	"regexp"
	"slices"
	"strings"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// PostCaseHealth is what one node reports after a case.
type PostCaseHealth struct {
	// Health is nil if the node did not answer.
	Health     *probe.Health
	Transports []string
}

// inspected calls judge for each node that answered after the case, and records the others as unknown.
func (in input) inspected(f *Findings, judge func(Node, *probe.Health)) {
	for i, n := range in.Nodes {
		if in.after[i].Health == nil {
			f.Unknownf(n.Name, "did not answer")
		} else {
			judge(n, in.after[i].Health)
		}
	}
}

func kernelLog(in input, f *Findings) string {
	in.inspected(f, func(n Node, health *probe.Health) { judgeKernelLog(f, n.Name, health) })
	return "no new errors"
}

func rdmaCounters(in input, f *Findings) string {
	in.inspected(f, func(n Node, health *probe.Health) { judgeCounters(f, n, health) })
	return "no error counter grew"
}

func judgeKernelLog(f *Findings, node string, health *probe.Health) {
	for _, line := range health.Errors {
		f.Failf(node, "%s", line)
	}
	for _, line := range health.Warnings {
		f.Notef(node, "warning: %s", line)
	}
	for _, line := range health.Ignored {
		f.Notef(node, "ignored by the config: %s", line)
	}
	if health.LogProblem != "" {
		f.Unknownf(node, "%s", health.LogProblem)
	}
}

func judgeCounters(f *Findings, n Node, health *probe.Health) {
	if health.CountersRead == 0 {
		f.Unknownf(n.Name, "shows no RDMA error counters")
	}
	for _, increase := range health.Increases {
		report := f.Notef
		if increase.Fatal && slices.ContainsFunc(n.portsInUse(), func(nic schemas.NIC) bool {
			return nic.Device == increase.Device && nic.Port == increase.Port
		}) {
			report = f.Failf
		}
		report(n.Name, "%s of port %s grew by %d", increase.Name, portName(increase.Device, increase.Port), increase.By)
	}
}

// rdmaNetwork matches the built-in verbs transports and the plugins known to use RDMA.
var rdmaNetwork = regexp.MustCompile(`(?i)^(IB|IB-CAST|ROCM-IB|IBext.*|(RCCL-)?ANP)$`)

func withoutTransport(in input) string {
	if in.Config.Checks.Transport == "" {
		return "the config asks for none in checks.transport"
	}
	return ""
}

func transport(in input, f *Findings) string {
	wanted := in.Config.Checks.Transport
	for i, n := range in.Nodes {
		if len(in.after[i].Transports) == 0 {
			f.Unknownf(n.Name, "the library did not log its network, as when NCCL_DEBUG_FILE takes the log elsewhere")
		}
		for _, network := range in.after[i].Transports {
			if !strings.EqualFold(network, wanted) && (!strings.EqualFold(wanted, "rdma") || !rdmaNetwork.MatchString(network)) {
				f.Failf(n.Name, "the library chose %s, not %s; NCCL_DEBUG=INFO shows why", network, wanted)
			}
		}
	}
	return "every rank chose " + wanted
}
