package check

import (
	"slices"

	"muster/schemas"
)

// A moment says when a check is made.
type moment int

const (
	// beforeStage is once, in the preflight.
	beforeStage moment = iota
	// afterSpawn is in the preflight, and again whenever ranks start with other case variables.
	afterSpawn
	// afterPortChoice is in the preflight, and again for case variables that may change the choice of ports.
	afterPortChoice
	// afterCase is at the end of each case.
	afterCase
	// inAudit is when an audit has read a node, and afterAudits when it has read them all.
	inAudit
	afterAudits
)

// An input is all that a check may look at.
type input struct {
	*Cluster
	// caseEnv holds the case's own variables, for the checks after a spawn.
	caseEnv schemas.Env
	// after has an entry for each node, for the checks after a case.
	after []PostCaseHealth
	// audited is the node, for the checks of an audit, and auditedNodes counts it and its peers.
	audited      *Audited
	auditedNodes int
}

// A definition is one row of the table of checks.
type definition struct {
	name schemas.CheckName
	when moment
	// needs reports whether the stage uses what the check looks at. If not, the stage does not list the check.
	needs func(input) bool
	// inapplicable says why the check has nothing to look at in this run, or "" if it has. It may be nil.
	inapplicable func(input) string
	// judge records what it finds, and returns the evidence to give if the check passes.
	judge func(input, *Findings) string
	// impliedBy reports whether a key of the config asks for the check, as `require` would. It may be nil.
	impliedBy func(schemas.ChecksConfig) bool
}

// definitions is the table of checks, in the order of run.json. A test holds
// [schemas.HealthCheck] to it. A name has two rows if a case shows more of the same subject.
func definitions() []definition {
	return []definition{
		{name: schemas.CheckDistinctNodes, when: beforeStage, needs: always, judge: distinctNodes},
		{name: schemas.CheckOtherRuns, when: beforeStage, needs: hasOtherRuns, judge: otherRuns},
		{name: schemas.CheckImage, when: beforeStage, needs: hasImages, judge: image},
		{name: schemas.CheckGPUs, when: beforeStage, needs: needsGPUs, inapplicable: onHostBackend, judge: gpus},
		{name: schemas.CheckMemory, when: beforeStage, needs: needsMemory, judge: memory},
		{name: schemas.CheckRDMAPorts, when: afterPortChoice, needs: needsNetwork, inapplicable: withoutRDMA, judge: rdmaPorts, impliedBy: asksForRate},
		{name: schemas.CheckMemlock, when: beforeStage, needs: needsRanksOnNetwork, judge: memlock},
		{name: schemas.CheckOpenFiles, when: beforeStage, needs: needsRanksOnNetwork, judge: openFiles},
		{name: schemas.CheckFirewall, when: beforeStage, needs: needsRanksOnNetwork, inapplicable: onOneNode, judge: firewall},
		{name: schemas.CheckLibrary, when: afterSpawn, needs: needsLibrary, inapplicable: onHostBackend, judge: library},
		{name: schemas.CheckDriver, when: afterSpawn, needs: needsGPUs, inapplicable: onHostBackend, judge: driver},
		{name: schemas.CheckNetPlugin, when: afterSpawn, needs: needsLibrary, inapplicable: onHostBackend, judge: netPlugin},
		{name: schemas.CheckGPUModel, when: afterSpawn, needs: needsGPUs, inapplicable: onHostBackend, judge: gpuModel},
		{name: schemas.CheckVariables, when: afterSpawn, needs: needsLibrary, inapplicable: onHostBackend, judge: variables},
		{name: schemas.CheckTLS, when: beforeStage, needs: needsTLS, judge: tls},
		{name: schemas.CheckKernelLog, when: afterCase, needs: always, judge: kernelLog},
		{name: schemas.CheckRDMACounters, when: afterCase, needs: needsNetwork, inapplicable: withoutPorts, judge: rdmaCounters},
		{name: schemas.CheckGPUCounters, when: afterCase, needs: needsRealGPUs, judge: gpuCounters},
		{name: schemas.CheckTransport, when: afterCase, needs: needsLibrary, inapplicable: withoutTransport, judge: transport, impliedBy: asksForTransport},
		{name: schemas.CheckNetPlugin, when: afterCase, needs: namesFiles, judge: loadedPlugin},
		{name: schemas.CheckLibrary, when: afterCase, needs: hasWarnings, judge: libraryWarnings},
		{name: schemas.CheckGPUs, when: inAudit, needs: always, inapplicable: withoutGPUsOnHost, judge: auditGPUs},
		{name: schemas.CheckGPUECC, when: inAudit, needs: always, inapplicable: withoutGPUs, judge: auditGPUMemory},
		{name: schemas.CheckGPULinks, when: inAudit, needs: always, inapplicable: withoutGPULinks, judge: auditGPULinks},
		{name: schemas.CheckGPUState, when: inAudit, needs: always, inapplicable: withoutGPUs, judge: auditGPUState},
		{name: schemas.CheckPCIeLinks, when: inAudit, needs: always, inapplicable: withoutPaths, judge: auditPCIeLinks},
		{name: schemas.CheckPCIeErrors, when: inAudit, needs: always, inapplicable: withoutPaths, judge: auditPCIeErrors},
		{name: schemas.CheckACS, when: inAudit, needs: always, inapplicable: withoutPaths, judge: auditACS},
		{name: schemas.CheckHostECC, when: inAudit, needs: always, inapplicable: inVirtualMachine, judge: auditHostMemory},
		{name: schemas.CheckMajority, when: afterAudits, needs: always, inapplicable: aloneInAudit, judge: auditMajority},
		{name: schemas.CheckOtherRuns, when: afterCase, needs: hasOtherRuns, judge: otherRuns},
	}
}

func always(input) bool                 { return true }
func needsGPUs(in input) bool           { return in.Needs.GPUs }
func needsRealGPUs(in input) bool       { return in.Needs.GPUs && !in.onHost() }
func needsLibrary(in input) bool        { return in.Needs.Library }
func needsMemory(in input) bool         { return in.Needs.Bytes > 0 }
func needsNetwork(in input) bool        { return in.Needs.Network || in.Needs.RDMA }
func needsRanksOnNetwork(in input) bool { return in.Needs.Ranks && needsNetwork(in) }
func needsTLS(in input) bool            { return in.Needs.Library && in.Encrypted() }

func asksForRate(policy schemas.ChecksConfig) bool      { return policy.RDMARateGbps > 0 }
func asksForTransport(policy schemas.ChecksConfig) bool { return policy.Transport != "" }

func onHostBackend(in input) string {
	if in.onHost() {
		return "the host backend does not use it"
	}
	return ""
}

func onOneNode(in input) string {
	if len(in.Nodes) == 1 {
		return "one node needs no network"
	}
	return ""
}

// judgeAll makes the checks of the given moments that the stage needs.
func judgeAll(in input, moments ...moment) []schemas.Check {
	var checks []schemas.Check
	for _, d := range definitions() {
		if slices.Contains(moments, d.when) && d.needs(in) {
			checks = append(checks, d.enforce(in.Config.Checks, d.make(in)))
		}
	}
	return checks
}

func (d definition) make(in input) schemas.Check {
	if d.inapplicable != nil {
		reason := d.inapplicable(in)
		if reason != "" {
			return schemas.Check{Name: d.name, Status: schemas.NotChecked, Inapplicable: true, Reason: reason}
		}
	}
	f := Findings{Nodes: len(in.Nodes), OneNode: in.audited != nil}
	evidence := d.judge(in, &f)
	return f.Check(d.name, evidence)
}

// enforce applies the config's `require` and `ignore`, and records that it did.
func (d definition) enforce(policy schemas.ChecksConfig, check schemas.Check) schemas.Check {
	name := schemas.HealthCheck(d.name)
	implied := d.impliedBy != nil && d.impliedBy(policy)
	check.Ignored = slices.Contains(policy.Ignore, name)
	check.Required = !check.Ignored && (implied || slices.Contains(policy.Require, name))
	switch {
	case check.Ignored && check.Status == schemas.Failed:
		check.Status = schemas.NotChecked
		check.Reason = "the config ignores this check, which found: " + check.Reason
	case check.Required && check.Status == schemas.NotChecked:
		check.Status = schemas.Failed
		check.Inapplicable = false
		check.Reason = "the config requires this check, which could not be made: " + check.Reason
	}
	return check
}

// AfterCase reports whether a check looks at what happened on the nodes during a case.
func AfterCase(name schemas.CheckName) bool {
	return slices.ContainsFunc(definitions(), func(d definition) bool { return d.name == name && d.when == afterCase })
}
