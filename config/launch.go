package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"muster/config/launcher"
	"muster/schemas"
)

// A Launcher is a way to start the workers. Package launcher describes each.
type Launcher string

// Some of the launchers. Load replaces LauncherAuto, or none, with the one that it chooses.
const (
	LauncherAuto  Launcher = "auto"
	LauncherLocal Launcher = "local"
	LauncherSSH   Launcher = "ssh"
	LauncherSlurm Launcher = "slurm"
)

// Choices lists the valid values.
func (Launcher) Choices() []string {
	return append([]string{string(LauncherAuto)}, launcher.Names()...)
}

// Launch says how the workers are started.
type Launch struct {
	Launcher Launcher
	// WorkerBinaries are files of this build of muster for Linux, by GOARCH.
	WorkerBinaries map[string]string
	// AllowSharedNodes turns on the cluster's setting of that name.
	AllowSharedNodes bool
	// SlurmJob is the id of the scheduler's allocation, if there is one. Load sets it.
	SlurmJob string
	// PodTemplate is the content of the cluster file's kubernetes.pod_template. Load sets it.
	PodTemplate PodTemplate
}

// chooseLauncher records the launcher in sources.Launch, and returns its allocation if it has one.
func chooseLauncher(sources Sources, request launcher.Request) (*launcher.Allocation, error) {
	request.WillRun = sources.Local
	request.ExpandHosts = func(list string) ([]string, error) { return expandHosts(list, maxNodes) }
	name := sources.Launch.Launcher
	kind := launcher.Named(string(name))
	if name == "" || name == LauncherAuto {
		kind = launcher.Auto(request)
	}
	if kind == nil {
		return nil, fmt.Errorf("--launcher: %q is not a launcher; %s", name, suggest(string(name), name.Choices()))
	}
	// A pass on the bare nodes would say nothing about the libraries in the image.
	if request.Cluster.Kubernetes != nil && kind != &launcher.Kubernetes {
		return nil, fmt.Errorf("--launcher %s would not use the image that %s names under `kubernetes`; leave out one of the two", kind.Name, sources.ClusterFile)
	}
	sources.Launch.Launcher = Launcher(kind.Name)
	allocation, err := kind.Allocate(request)
	if allocation != nil {
		sources.Launch.SlurmJob = allocation.ID
	}
	return allocation, err
}

// keepAllocated gives the nodes their racks, and drops those that are outside the allocation. That is a mistake if none
// is left, or if needAll is set: a cluster file may describe a whole site, but --hosts asks
// for each of its nodes.
func keepAllocated(d *document, allocation *launcher.Allocation, nodes []schemas.Node, needAll bool) []schemas.Node {
	const maxNamed = 8
	allocated := map[string]bool{}
	for _, host := range allocation.Hosts {
		allocated[host] = true
	}
	var outside []string
	for i, node := range nodes {
		nodes[i].Rack = cmp.Or(node.Rack, allocation.Racks[node.Host])
		if !allocated[node.Host] {
			outside = append(outside, node.Host)
		}
	}
	nodes = slices.DeleteFunc(nodes, func(node schemas.Node) bool { return !allocated[node.Host] })
	switch {
	case len(outside) == 0:
	case needAll || allocation.Whole || len(nodes) == 0:
		d.failf("", "%s", allocation.Lacks(strings.Join(outside[:min(len(outside), maxNamed)], ", ")))
	case len(d.problems) == 0:
		// A message about too few nodes must say that only these were counted.
		d.file += " within " + allocation.Title
	}
	return nodes
}
