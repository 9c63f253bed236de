package check

import (
	"cmp"
	"fmt"
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

// Audited is what the checks of an audit look at: one node, expanded.
type Audited struct {
	schemas.NodeAudit
	// SudoProblem says why sudo, though allowed, did not work.
	SudoProblem string
	// InContainer says that the node was read from a container or a pod.
	InContainer bool
	// differences are those from the majority.
	differences *Findings
}

// Audit makes the checks that need no expectation and no other node.
func (c *Cluster) Audit(node Audited) []schemas.Check {
	return judgeAll(input{Cluster: c, audited: &node}, inAudit)
}

func withoutGPUs(in input) string {
	if len(in.audited.GPUs) == 0 {
		return "the node has no GPU"
	}
	return ""
}

// withoutGPUsOnHost leaves a gap in the verdict of a node that has no GPU, unless the config says that it needs none.
func withoutGPUsOnHost(in input) string {
	if in.onHost() {
		return withoutGPUs(in)
	}
	return ""
}

func withoutPaths(in input) string {
	if _, paths := in.audited.Paths(); len(paths) == 0 {
		return "the node has no GPU, and no RDMA device on a PCIe bus"
	}
	return ""
}

func showsLinks(gpu schemas.AuditedGPU) bool {
	return gpu.Counters[schemas.LinksUp] > 0 || gpu.Counters[schemas.LinkUncorrected] > 0 || gpu.Fabric != ""
}

func withoutGPULinks(in input) string {
	if len(in.audited.GPUs) < 2 && !slices.ContainsFunc(in.audited.GPUs, showsLinks) {
		return "the node has fewer than two GPUs, so it has no XGMI or NVLink links"
	}
	return ""
}

func inVirtualMachine(in input) string {
	if in.audited.Host.Virtual && in.audited.Host.ECCUncorrected == nil {
		return "a virtual machine does not see the errors of its host's memory"
	}
	return ""
}

func (a *Audited) fail(f *Findings, part schemas.Part, expected, format string, args ...any) {
	f.Fail(partFinding(a.Node, part, expected, fmt.Sprintf(format, args...)))
}

// A remarks collects what is said of a node's parts, so that parts of which the same is said share a sentence.
type remarks struct {
	texts []string
	parts map[string][]schemas.Part
}

func (r *remarks) add(part schemas.Part, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.parts == nil {
		r.parts = map[string][]schemas.Part{}
	}
	if r.parts[text] == nil {
		r.texts = append(r.texts, text)
	}
	r.parts[text] = append(r.parts[text], part)
}

// tell passes each sentence to a method such as Notef.
func (r *remarks) tell(node string, record func(node, format string, args ...any)) {
	for _, text := range r.texts {
		record(node, "%s: %s", partList(r.parts[text], schemas.Part.Name), text)
	}
}

// partList names one or two parts, and counts more.
func partList(parts []schemas.Part, name func(schemas.Part) string) string {
	switch {
	case len(parts) == 1:
		return name(parts[0])
	case len(parts) == 2:
		return name(parts[0]) + " and " + name(parts[1])
	case parts[0].Kind == parts[len(parts)-1].Kind:
		return words.Count(len(parts), string(parts[0].Kind))
	default:
		return words.Count(len(parts), "device")
	}
}

// eachGPU calls judge for the usable GPUs, and records the others as unknown.
func (a *Audited) eachGPU(f *Findings, judge func(gpu schemas.AuditedGPU, notes, unknown *remarks)) {
	var notes, unknown remarks
	for _, gpu := range a.GPUs {
		if gpu.Usable() {
			judge(gpu, &notes, &unknown)
		} else {
			unknown.add(gpu.Part(), "could not be read")
		}
	}
	notes.tell(a.Node, f.Notef)
	unknown.tell(a.Node, f.Unknownf)
}

func auditGPUs(in input, f *Findings) string {
	a := in.audited
	if len(a.GPUs) == 0 {
		f.Unknownf(a.Node, "no GPU is on the bus or in a driver; `expect: {gpu_count: ...}` makes that a failure")
	}
	var unknown remarks
	for _, gpu := range a.GPUs {
		if gpu.Fault != "" {
			a.fail(f, gpu.Part(), "a GPU that its driver offers", "%s", gpu.Fault)
		} else if gpu.Unread != "" {
			unknown.add(gpu.Part(), "%s", gpu.Unread)
		}
	}
	unknown.tell(a.Node, f.Unknownf)
	return "the driver offers every GPU: " + fmt.Sprint(len(a.GPUs))
}

func auditGPUMemory(in input, f *Findings) string {
	a := in.audited
	a.eachGPU(f, func(gpu schemas.AuditedGPU, notes, unknown *remarks) {
		part := gpu.Part()
		uncorrected, counted := gpu.Counters[schemas.ECCUncorrected]
		switch {
		case uncorrected > 0:
			a.fail(f, part, "no uncorrectable error", "%s since the driver was loaded", count(uncorrected, "uncorrectable ECC error"))
		case gpu.ECC != nil && !*gpu.ECC:
			unknown.add(part, "ECC is off")
		case !counted:
			unknown.add(part, "no ECC counter can be read")
		}
		if gpu.Counters[schemas.RepairsPending] > 0 {
			a.fail(f, part, "no pending repair", "a remapping or retirement of memory is pending; reset the GPU")
		}
		if gpu.Counters[schemas.RepairsFailed] > 0 {
			a.fail(f, part, "no failed repair", "a remapping or retirement of memory has failed; replace the GPU")
		}
		for _, name := range []schemas.GPUCounter{schemas.ECCDeferred, schemas.ECCLifetime, schemas.MemoryRepairs} {
			if gpu.Counters[name] > 0 {
				notes.add(part, "%s is %d", name, gpu.Counters[name])
			}
		}
	})
	return "no uncorrectable error, and no pending or failed repair"
}

func count(number uint64, noun string) string { return words.Count(int(min(number, 1<<62)), noun) }

func auditGPULinks(in input, f *Findings) string {
	// With fewer GPUs, some may be bridged in pairs and others not at all.
	const leastForMesh = 4
	a := in.audited
	if !slices.ContainsFunc(a.GPUs, showsLinks) {
		f.Unknownf(a.Node, "no GPU shows an XGMI or NVLink link that is up; `expect: {gpu_links: ...}` makes that a failure")
		return ""
	}
	var links []uint64
	for _, gpu := range a.GPUs {
		if up, known := gpu.Counters[schemas.LinksUp]; known {
			links = append(links, up)
		}
	}
	usual, holders := majority(links)
	a.eachGPU(f, func(gpu schemas.AuditedGPU, notes, unknown *remarks) {
		part := gpu.Part()
		up, known := gpu.Counters[schemas.LinksUp]
		switch {
		case !known:
			unknown.add(part, "the state of the links cannot be read")
		case up < usual && len(links) >= leastForMesh && 2*holders > len(links):
			a.fail(f, part, count(usual, "link"), "%s up, but %d on most GPUs of the node", count(up, "link"), usual)
		}
		if errors := gpu.Counters[schemas.LinkUncorrected]; errors > 0 {
			a.fail(f, part, "no uncorrectable error", "%s on its links", count(errors, "uncorrectable error"))
		}
		switch {
		case gpu.Fabric == "" || gpu.Fabric == "ready":
		case len(a.GPUs) > 1:
			a.fail(f, part, "ready", "its registration with the NVLink fabric is %q; check nvidia-fabricmanager", gpu.Fabric)
		default:
			notes.add(part, "its registration with the NVLink fabric is %q", gpu.Fabric)
		}
	})
	return fmt.Sprintf("most GPUs have %s up, and none has had an uncorrectable error there", count(usual, "link"))
}

func auditGPUState(in input, f *Findings) string {
	a := in.audited
	a.eachGPU(f, func(gpu schemas.AuditedGPU, notes, unknown *remarks) {
		part := gpu.Part()
		for _, alarm := range gpu.Alarms {
			a.fail(f, part, "no alarm", "%s", alarm)
		}
		switch gpu.Throttle {
		case "none":
		case "":
			unknown.add(part, "throttling cannot be read")
		case "hardware_slowdown":
			// NVIDIA also shows this reason for a moment while the clocks change.
			notes.add(part, "it was throttled: %s", gpu.Throttle)
		default:
			a.fail(f, part, "no throttling", "it is throttled at %g °C: %s", gpu.TemperatureC, gpu.Throttle)
		}
		if gpu.PowerLimitW > 0 && gpu.PowerLimitW < gpu.DefaultPowerLimitW {
			notes.add(part, "the power limit is %g W, below the default of %g W", gpu.PowerLimitW, gpu.DefaultPowerLimitW)
		}
		if gpu.Processes != nil && *gpu.Processes > 0 {
			notes.add(part, "in use by other processes: %d", *gpu.Processes)
		}
	})
	return "no GPU throttles or needs a reset"
}

// eachPath calls judge for the GPUs and the NICs in use.
func (a *Audited) eachPath(f *Findings, judge func(part schemas.Part, path schemas.PCIDevice, notes, unknown *remarks)) {
	var notes, unknown remarks
	parts, paths := a.Paths()
	for i, part := range parts {
		judge(part, paths[i], &notes, &unknown)
	}
	notes.tell(a.Node, f.Notef)
	unknown.tell(a.Node, f.Unknownf)
}

func auditPCIeLinks(in input, f *Findings) string {
	a := in.audited
	a.eachPath(f, func(part schemas.Part, path schemas.PCIDevice, notes, unknown *remarks) {
		if len(path.Links) == 0 {
			unknown.add(part, "the links cannot be read")
		}
		for i, link := range path.Links {
			which := fmt.Sprintf("link %d of %d from the root complex", i+1, len(path.Links))
			narrow := fmt.Sprintf("%s is x%d, but both its ends allow x%d", which, link.Width, link.MaxWidth)
			switch {
			case link.Width < link.MaxWidth && a.Host.Virtual:
				unknown.add(part, "%s; a virtual machine may not show the true slot", narrow)
			case link.Width < link.MaxWidth:
				a.fail(f, part, fmt.Sprint("x", link.MaxWidth), "%s; reseat the card or its cable", narrow)
			// An idle GPU lowers the speed of its link.
			case part.Kind == schemas.PartNIC && link.SpeedGTs > 0 && link.SpeedGTs < link.MaxSpeedGTs:
				notes.add(part, "%s runs at %g GT/s, but both its ends allow %g", which, link.SpeedGTs, link.MaxSpeedGTs)
			}
		}
	})
	return "every link is as wide as both its ends allow"
}

func auditPCIeErrors(in input, f *Findings) string {
	a := in.audited
	ownFatal := map[string]*uint64{}
	for _, gpu := range a.GPUs {
		if fatal, known := gpu.Counters[schemas.PCIeFatal]; known {
			ownFatal[gpu.BusID] = &fatal
		}
	}
	value := func(number *uint64) uint64 { return *cmp.Or(number, new(uint64)) }
	a.eachPath(f, func(part schemas.Part, path schemas.PCIDevice, notes, unknown *remarks) {
		fatal := max(value(path.PCIeFatal), value(ownFatal[path.BusID]))
		switch {
		case fatal > 0 || value(path.PCIeNonFatal) > 0:
			const format = "its path has had uncorrectable errors since the boot: %d fatal, %d non-fatal"
			a.fail(f, part, "no uncorrectable error", format, fatal, value(path.PCIeNonFatal))
		case path.PCIeFatal == nil && ownFatal[path.BusID] == nil:
			unknown.add(part, "the kernel does not count PCIe errors (AER) on this path")
		}
		// A few are normal while a link is trained.
		const usualCorrected = 100
		if corrected := value(path.PCIeCorrected); corrected > usualCorrected {
			notes.add(part, "the path has had %d corrected errors since the boot", corrected)
		}
	})
	return "no uncorrectable error"
}

func auditACS(in input, f *Findings) string {
	a := in.audited
	why := "only root can read it; log in as root, or allow `sudo: true`"
	if a.InContainer {
		why = "a container can read it only if it runs as root and is privileged"
	} else if a.SudoProblem != "" {
		why = "only root can read it, and sudo -n failed: " + a.SudoProblem
	} else if a.Host.Virtual {
		why = "a virtual machine does not see the bridges of its host, and only root sees its own"
	}
	evidence := "no bridge redirects traffic between devices"
	a.eachPath(f, func(part schemas.Part, path schemas.PCIDevice, notes, unknown *remarks) {
		switch {
		case path.PCIID == "":
			unknown.add(part, "sysfs does not show the path")
		case path.ACS == nil:
			unknown.add(part, "%s", why)
		case *path.ACS:
			evidence = "ACS is on, which fails the audit only with `expect: {acs: off}`"
			notes.add(part, "a bridge on the path redirects traffic to the root complex, which can slow GPUDirect RDMA")
		}
	})
	return evidence
}

func auditHostMemory(in input, f *Findings) string {
	a := in.audited
	switch uncorrected := a.Host.ECCUncorrected; {
	case uncorrected == nil:
		f.Unknownf(a.Node, "the kernel does not count the memory's errors (EDAC)")
	case *uncorrected > 0:
		a.fail(f, a.Host.Part(), "no uncorrectable error", "%s since the boot", count(*uncorrected, "uncorrectable memory error"))
	}
	if corrected := a.Host.ECCCorrected; corrected != nil && *corrected > 0 {
		f.Notef(a.Node, "%s since the boot", count(*corrected, "corrected memory error"))
	}
	return "no uncorrectable error"
}
