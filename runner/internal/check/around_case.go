package check

import (
	"regexp"
	"slices"
	"strings"

	"muster/runner/internal/node/probe"
	"muster/schemas"
)

// Aftermath is what one node reports after a case.
type Aftermath struct {
	// Health is nil if the node did not answer.
	Health     *probe.Health
	Transports []string
}

// AroundCase judges what happened on the nodes during a case. after goes with Nodes.
func (c *Cluster) AroundCase(after []Aftermath) []schemas.Check {
	var log, counters Findings
	for i, n := range c.Nodes {
		health := after[i].Health
		if health == nil {
			log.Unknownf(n.Name, "did not answer")
			counters.Unknownf(n.Name, "did not answer")
			continue
		}
		judgeKernelLog(&log, n.Name, health)
		judgeCounters(&counters, n, health)
	}
	return enforce(c.Config.Checks,
		log.Check(schemas.CheckKernelLog, "no new errors"),
		counters.Check(schemas.CheckRDMACounters, "no error counter grew"),
		c.transport(after))
}

func judgeKernelLog(f *Findings, node string, health *probe.Health) {
	for _, line := range health.Errors {
		f.Failf(node, "%s", line)
	}
	for _, line := range health.Warnings {
		f.notef(node, "warning: %s", line)
	}
	for _, line := range health.Ignored {
		f.notef(node, "ignored by the config: %s", line)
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
		report := f.notef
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

func (c *Cluster) transport(after []Aftermath) schemas.Check {
	wanted := c.Config.Checks.Transport
	if wanted == "" {
		return notChecked(schemas.CheckTransport, "the config asks for none in checks.transport")
	}
	var f Findings
	for i, n := range c.Nodes {
		if len(after[i].Transports) == 0 {
			f.Unknownf(n.Name, "the library did not log its network, as when NCCL_DEBUG_FILE takes the log elsewhere")
		}
		for _, network := range after[i].Transports {
			if !strings.EqualFold(network, wanted) && (!strings.EqualFold(wanted, "rdma") || !rdmaNetwork.MatchString(network)) {
				f.Failf(n.Name, "the library chose %s, not %s; NCCL_DEBUG=INFO shows why", network, wanted)
			}
		}
	}
	return f.Check(schemas.CheckTransport, "every rank chose "+wanted)
}
