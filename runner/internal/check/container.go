package check

import (
	"maps"
	"slices"
	"strings"

	"muster/schemas/words"
)

func hasImages(in input) bool {
	return slices.ContainsFunc(in.Nodes, func(n Node) bool { return n.Image != nil })
}

// image finds a node that runs another image under the same name, as after a tag was pushed again.
func image(in input, f *Findings) string {
	// An image for several architectures has another digest on each.
	byArch := map[string][]Node{}
	for _, n := range in.configured(f) {
		if n.Image == nil || n.Image.Digest == "" {
			f.Unknownf(n.Name, "the container runtime gives no digest for the image")
			continue
		}
		byArch[n.Info.Machine.Arch] = append(byArch[n.Info.Machine.Arch], n)
	}
	digest := comparison{subject: "image", noun: "the image", mustAgree: true, value: func(n Node) string { return n.Image.Digest }}
	var common []string
	for _, arch := range slices.Sorted(maps.Keys(byArch)) {
		common = append(common, oddOnesOut(f, byArch[arch], digest))
	}
	return strings.Join(common, ", ")
}

const giveRDMADevices = "ask for the site's RDMA resource in the pod template, or give the container /dev/infiniband"

// reportWithheldDevices keeps a container without any of its node's RDMA devices from reading as a node that has none.
func reportWithheldDevices(f *Findings, n Node) {
	if len(n.Info.WithheldNICs) == 0 {
		return
	}
	var devices []string
	for _, nic := range n.Info.WithheldNICs {
		devices = append(devices, nic.Device)
	}
	if len(n.Info.NICs) == 0 {
		f.Unknownf(n.Name, "the container may open none of the node's RDMA devices (%s); %s", words.Nodes(devices), giveRDMADevices)
	} else {
		f.Notef(n.Name, "the container was not given %s", words.Nodes(devices))
	}
}
