// Package launcher holds what is known of each launcher apart from a run: when it is
// chosen, where its nodes come from, and how reports speak of it. The code that starts
// workers is under runner/internal/launch.
//
// It is exported because config, the runner and the reports share it. It is not for other programs.
package launcher

import (
	"slices"

	"muster/schemas"
)

// kinds lists the launchers. If several would be chosen automatically, the last one wins.
var kinds = []*Kind{
	&Local,
	&SSH,
	&Slurm,
	&Kubernetes,
}

// A Kind describes one launcher.
type Kind struct {
	// Name is the value of --launcher, and of cluster.launcher in run.json.
	Name string
	// Auto reports whether to use this launcher if the user names none.
	Auto func(Request) bool
	// Allocate refuses a request that the launcher cannot serve. It returns the nodes that
	// a scheduler has granted, or nil if the launcher takes those that the user names.
	Allocate func(Request) (*Allocation, error)

	// Facts returns what the head of a report says about a recorded launch. It may be nil.
	Facts func(schemas.ClusterRecord) []Fact
	// Reproduce says how to repeat a recorded run.
	Reproduce Reproduce
}

// A Request is what the user has said about the nodes.
type Request struct {
	// NamesNodes is set if the cluster file or --hosts names nodes, or may have been meant to.
	NamesNodes bool
	// HasMistakes is set if the cluster file will be refused, so that its settings must not be used.
	HasMistakes bool
	// Cluster holds the settings of the cluster file, if there is one.
	Cluster schemas.Cluster
	// WillRun is false if the config is only being checked or previewed.
	WillRun bool
	// ExpandHosts expands a list such as "gpu[01-04],spare".
	ExpandHosts func(list string) ([]string, error)
}

// An Allocation is the set of nodes that a scheduler has granted.
type Allocation struct {
	// ID is the scheduler's name for it.
	ID string
	// Title names it in messages, such as "the Slurm job 7".
	Title string
	// Hosts are in the scheduler's order.
	Hosts []string
	// Racks has the rack of each host, where the scheduler knows it.
	Racks map[string]string
	// Whole says that the allocation is the whole cluster, so that any other host is a mistake.
	Whole bool
	// Lacks words the problem that the user has named hosts outside the allocation.
	Lacks func(hosts string) string
}

// A Fact is a labelled line in the head of a report.
type Fact struct{ Label, Text string }

// Reproduce holds a launcher's part of the instructions for repeating a run.
type Reproduce struct {
	// ClusterFile is set if the command needs a cluster file.
	ClusterFile bool
	// Flag is set if the command must name the launcher.
	Flag bool
	// Where says where to run the command, such as "in a Slurm job that has these nodes". It may be empty.
	Where string
	// NotRecorded names the launcher's settings that run.json leaves out. It may be empty.
	NotRecorded string
}

// Names lists the names of all launchers.
func Names() []string {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	return names
}

// Named returns the launcher of that name, or nil if there is none.
func Named(name string) *Kind {
	for _, kind := range kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// Auto returns the launcher to use if the user names none.
func Auto(request Request) *Kind {
	for _, kind := range slices.Backward(kinds) {
		if kind.Auto(request) {
			return kind
		}
	}
	return &Local
}

// Recorded returns the launcher of a recorded run. An unknown name, which may be any text,
// is treated as SSH, so that it never becomes part of a command in a report.
func Recorded(record schemas.ClusterRecord) *Kind {
	if kind := Named(record.Launcher); kind != nil {
		return kind
	}
	return &SSH
}

// Facts returns what the head of a report says about a recorded launch.
func Facts(record schemas.ClusterRecord) []Fact {
	if facts := Recorded(record).Facts; facts != nil {
		return facts(record)
	}
	return nil
}
