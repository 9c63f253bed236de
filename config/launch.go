package config

import (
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
}

// chooseLauncher records the launcher in sources.Launch, and returns its allocation if it has one.
func chooseLauncher(sources Sources, cluster schemas.Cluster) (*launcher.Allocation, error) {
	request := launcher.Request{
		NamesNodes:  sources.ClusterFile != "" || sources.Hosts != "",
		Cluster:     cluster,
		WillRun:     sources.Local,
		ExpandHosts: func(list string) ([]string, error) { return expandHosts(list, maxNodes) },
	}
	name := sources.Launch.Launcher
	kind := launcher.Named(string(name))
	if name == "" || name == LauncherAuto {
		kind = launcher.Auto(request)
	}
	if kind == nil {
		return nil, fmt.Errorf("--launcher: %q is not a launcher; %s", name, suggest(string(name), name.Choices()))
	}
	sources.Launch.Launcher = Launcher(kind.Name)
	allocation, err := kind.Allocate(request)
	if allocation != nil {
		sources.Launch.SlurmJob = allocation.ID
	}
	return allocation, err
}

// keepAllocated drops the nodes that are outside the allocation. That is a mistake if none
// is left, or if needAll is set: a cluster file may describe a whole site, but --hosts asks
// for each of its nodes.
func keepAllocated(d *document, allocation *launcher.Allocation, nodes []schemas.Node, needAll bool) []schemas.Node {
	const maxNamed = 8
	allocated := map[string]bool{}
	for _, host := range allocation.Hosts {
		allocated[host] = true
	}
	var outside []string
	for _, node := range nodes {
		if !allocated[node.Host] {
			outside = append(outside, node.Host)
		}
	}
	nodes = slices.DeleteFunc(nodes, func(node schemas.Node) bool { return !allocated[node.Host] })
	switch {
	case len(outside) == 0:
	case needAll || len(nodes) == 0:
		d.failf("", "%s", allocation.Lacks(strings.Join(outside[:min(len(outside), maxNamed)], ", ")))
	case len(d.problems) == 0:
		// A message about too few nodes must say that only these were counted.
		d.file += " within " + allocation.Title
	}
	return nodes
}
