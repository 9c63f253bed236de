package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/runner/internal/node/probe"
	"muster/schemas"
	"muster/schemas/words"
)

func tls(in input, f *Findings) string {
	nodes := in.configured(f)
	in.started(f) // A rank that did not start has given the library no key.
	var proofs []string
	for _, n := range nodes {
		if n.Info.KeyProof != "" {
			proofs = append(proofs, n.Info.KeyProof)
		}
	}
	common, count := majority(proofs)
	for _, n := range nodes {
		switch {
		case n.Info.KeyProblem != "":
			f.Failf(n.Name, "%s", n.Info.KeyProblem)
		case n.Info.KeyProof == "":
			f.Failf(n.Name, "has no TLS key, unlike %s; set %s on all or on none", words.Count(len(proofs), "other node"), schemas.TLSKeyVariable)
		case n.Info.KeyProof != common:
			f.Failf(n.Name, "has a different TLS key from %d of the nodes; give all nodes the same key", count)
		}
	}
	return "every rank gave the library the same key"
}

func distinctNodes(in input, f *Findings) string {
	first := map[string]string{}
	for _, n := range in.configured(f) {
		id := n.Info.Machine.BootID
		switch {
		case id == "":
			f.Unknownf(n.Name, "its boot id cannot be read")
		case first[id] == "":
			first[id] = n.Name
		case in.AllowSharedNodes:
			f.Unknownf(n.Name, "is the same machine as %s, which allow_shared_nodes permits", first[id])
		default:
			f.Failf(n.Name, "is the same machine as %s; correct the hosts, "+
				"or for a test bed set allow_shared_nodes or give --allow-shared-nodes", first[id])
		}
	}
	return "each node is a machine of its own"
}

func gpuIdentity(gpu *schemas.GPU) string { return gpu.BusID + gpu.UUID }

func gpus(in input, f *Findings) string {
	for _, n := range in.started(f) {
		taken := map[string]bool{}
		for _, rank := range n.Ranks {
			switch {
			case rank.GPU == nil:
				f.Fail(schemas.Finding{
					Node: n.Name, Subject: "GPUs", Expected: strconv.Itoa(len(n.Ranks)), Found: strconv.Itoa(rank.GPUCount),
					Message: fmt.Sprintf("shows %s, but ranks_per_node is %d; look for a missing GPU, or a *_VISIBLE_DEVICES variable",
						words.Count(rank.GPUCount, "GPU"), len(n.Ranks)),
				})
			case taken[gpuIdentity(rank.GPU)]:
				f.Fail(schemas.Finding{
					Node: n.Name, Subject: rank.GPU.BusID, Expected: "one rank", Found: "several ranks",
					Message: fmt.Sprintf("two ranks have the GPU at %s; check the *_VISIBLE_DEVICES variables", rank.GPU.BusID),
				})
			default:
				taken[gpuIdentity(rank.GPU)] = true
			}
		}
		noteUnusedGPUs(f, n)
	}
	return "each rank of a node has a GPU of its own"
}

func noteUnusedGPUs(f *Findings, n Node) {
	count := n.Ranks[0].GPUCount
	if count <= len(n.Ranks) {
		return
	}
	// The partitions of one GPU differ only in the function, which ends the bus id.
	devices := map[string]bool{}
	gpus := n.Inventory().GPUs
	for _, gpu := range gpus {
		device, _, _ := strings.Cut(gpu.BusID, ".")
		devices[device] = true
	}
	text := fmt.Sprintf("shows %d GPUs, of which the ranks use only %d", count, len(n.Ranks))
	if len(devices) < len(gpus) {
		text += fmt.Sprintf("; those are partitions of %s, as in CPX mode", words.Count(len(devices), "physical GPU"))
	}
	f.Notef(n.Name, "%s", text)
}

// A pool is memory that ranks draw on. On a test bed, the ranks of several nodes may share one.
type pool struct {
	id, subject, noun string
	free              schemas.Size
}

// poolOf returns the memory that holds a rank's buffers, if its free bytes are known.
func (c *Cluster) poolOf(n Node, gpu *schemas.GPU) (pool, bool) {
	machine := cmp.Or(n.Info.Machine.BootID, n.Name)
	if gpu != nil {
		return pool{machine + gpuIdentity(gpu), gpu.BusID, "the GPU at " + gpu.BusID, gpu.FreeBytes}, true
	}
	inHostMemory := c.onHost() || !c.Needs.GPUs
	return pool{machine, "host memory", "the machine", n.Info.AvailableBytes}, inHostMemory && n.Info.AvailableBytes > 0
}

func memory(in input, f *Findings) string {
	need := in.Needs.Bytes
	claimed := map[string]schemas.Size{}
	for _, n := range in.started(f) {
		var short []pool
		for _, rank := range n.Ranks {
			p, known := in.poolOf(n, rank.GPU)
			if !known {
				f.Unknownf(n.Name, "the free memory is not known")
				continue
			}
			claimed[p.id] += need
			if claimed[p.id] > p.free && !slices.ContainsFunc(short, func(other pool) bool { return other.id == p.id }) {
				short = append(short, p)
			}
		}
		if len(short) > 0 {
			f.Fail(in.Needs.doesNotFit(n, short))
		}
	}
	if in.Needs.Largest == 0 {
		return fmt.Sprintf("each rank has the %v that its buffers need", need)
	}
	return fmt.Sprintf("each rank has the %v that size %v needs", need, in.Needs.Largest)
}

// doesNotFit makes one finding of all the pools that are short on a node, since a size that is too large is so for every GPU.
func (needs Needs) doesNotFit(n Node, short []pool) schemas.Finding {
	const mebibyte = 1 << 20
	var subjects []string
	var free schemas.Size
	for _, p := range short {
		subjects = append(subjects, p.subject)
		free = max(free, p.free/mebibyte*mebibyte)
	}
	shortage := fmt.Sprintf("each rank needs %v, and %s has %v free", needs.Bytes, short[0].noun, free)
	if len(short) > 1 {
		shortage = fmt.Sprintf("each rank needs %v, and %d GPUs have at most %v free", needs.Bytes, len(short), free)
	}
	message := fmt.Sprintf("size %v does not fit: %s; lower end_size, or stop other processes there", needs.Largest, shortage)
	if needs.Largest == 0 {
		message = fmt.Sprintf("the buffers do not fit: %s; stop other processes there", shortage)
	}
	return schemas.Finding{
		Node: n.Name, Subject: strings.Join(subjects, ", "), Message: message,
		Expected: fmt.Sprintf("%v free for each rank", needs.Bytes), Found: fmt.Sprintf("%v free", free),
	}
}

func memlock(in input, f *Findings) string {
	const enough = 1 << 30
	evidence := "the ranks use no RDMA port, so the limit on locked memory does not matter"
	for _, n := range in.started(f) {
		limit := n.Ranks[0].Limits.LockedBytes
		if !in.usesRDMA() || len(in.portsInUse(n)) == 0 {
			continue
		}
		evidence = "ranks that use RDMA may lock at least 1 GiB"
		switch {
		case limit == probe.Unlimited:
		case limit < enough:
			f.Fail(schemas.Finding{
				Node: n.Name, Subject: "memlock", Expected: "at least 1 GiB", Found: schemas.Size(limit).String(),
				Message: fmt.Sprintf("ranks may lock only %v, too little for RDMA; "+
					"set memlock to unlimited in /etc/security/limits.conf, or give the container IPC_LOCK", schemas.Size(limit)),
			})
		default:
			f.Notef(n.Name, "ranks may lock %v", schemas.Size(limit))
		}
	}
	return evidence
}

func openFiles(in input, f *Findings) string {
	// A rank may have a socket to every other rank.
	const base = 1000
	need := uint64(base + in.Config.Run.NumRanks)
	for _, n := range in.started(f) {
		limit := n.Ranks[0].Limits.OpenFiles
		if limit < need {
			f.Fail(schemas.Finding{
				Node: n.Name, Subject: "nofile", Expected: fmt.Sprint("at least ", need), Found: fmt.Sprint(limit),
				Message: fmt.Sprintf("ranks may open only %d files, and may need %d; raise the hard nofile limit in /etc/security/limits.conf",
					limit, need),
			})
		}
	}
	return fmt.Sprintf("ranks may open at least %d files", need)
}

func firewall(in input, f *Findings) string {
	for _, n := range in.configured(f) {
		services := strings.Join(n.Info.Firewall.Active, " and ")
		switch {
		case n.Image != nil:
			f.Unknownf(n.Name, "a container does not see the node's firewall; check that and any network policy by other means")
		case services != "":
			f.Fail(schemas.Finding{
				Node: n.Name, Subject: services, Expected: "off", Found: "on",
				Message: services + " is on, and ranks listen on random ports; " +
					"turn it off, or if it allows traffic between the nodes, list firewall under checks.ignore",
			})
		case !n.Info.Firewall.Known:
			f.Unknownf(n.Name, "systemd does not show its services, and muster does not read the packet filter's rules")
		}
	}
	return "ufw and firewalld are off; muster does not read other rules"
}
