package launcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"muster/config/launcher/kubectl"
	"muster/schemas"
	"muster/schemas/words"
)

// Kubernetes runs a pod on each node, through the user's kubectl.
var Kubernetes = Kind{
	Name:     "kubernetes",
	Auto:     func(request Request) bool { return request.Cluster.Kubernetes != nil },
	Allocate: findKubernetesNodes,
	Facts: func(record schemas.ClusterRecord) []Fact {
		if record.Kubernetes == nil {
			return nil
		}
		where := "namespace " + record.Kubernetes.Namespace
		if record.Kubernetes.Context != "" {
			where = "context " + record.Kubernetes.Context + ", " + where
		}
		return []Fact{{Label: "Kubernetes", Text: where}}
	},
	Reproduce: Reproduce{ClusterFile: true, NotRecorded: "the kubeconfig, the pod template"},
}

// listTimeout leaves time for a login plugin, and for a listing of thousands of nodes.
const listTimeout = time.Minute

// findKubernetesNodes asks the cluster only if the names that the user gives are not enough,
// since listing nodes takes a permission that reaches beyond a namespace.
func findKubernetesNodes(request Request) (*Allocation, error) {
	settings := request.Cluster.Kubernetes
	switch {
	case request.HasMistakes:
		return nil, nil
	case settings == nil:
		return nil, errors.New("--launcher kubernetes needs an image; give --cluster with a file that has `kubernetes:`, such as `muster init kubernetes` writes")
	case request.NamesNodes && settings.NodeSelector == "" && settings.RackLabel == "":
		return nil, nil
	}
	client := kubectl.Client{Context: settings.Context, Timeout: listTimeout}
	nodes, err := client.Nodes(context.Background(), settings.NodeSelector)
	if err != nil {
		return nil, fmt.Errorf("cannot list the nodes of the Kubernetes cluster: %w; muster needs no such list "+
			"if the cluster file has `nodes`, and neither node_selector nor rack_label", err)
	}

	allocation := &Allocation{Title: "the Kubernetes cluster", Racks: map[string]string{}, Whole: settings.NodeSelector == ""}
	byResource := !request.NamesNodes && settings.NodeSelector == ""
	switch {
	case settings.NodeSelector != "":
		allocation.Title = "the node_selector " + settings.NodeSelector
	case byResource:
		allocation.Title = "the nodes that have " + settings.GPUResource
	}
	for _, node := range nodes {
		// A node whose GPUs have all failed has a capacity of 0. It is tested, so that the run shows it.
		if _, hasResource := node.Status.Capacity[settings.GPUResource]; byResource && !hasResource {
			continue
		}
		allocation.Hosts = append(allocation.Hosts, node.Metadata.Name)
		allocation.Racks[node.Metadata.Name] = node.Metadata.Labels[settings.RackLabel]
	}
	slices.SortFunc(allocation.Hosts, words.CompareNodes)
	allocation.Lacks = func(outside string) string {
		return fmt.Sprintf("%s has no node %s; give each host as `kubectl get nodes` names it", allocation.Title, outside)
	}
	hasRack := func(host string) bool { return allocation.Racks[host] != "" }
	switch {
	case len(allocation.Hosts) == 0 && byResource:
		return nil, fmt.Errorf("no Kubernetes node has the resource %s; correct gpu_resource, or start the GPUs' device plugin", settings.GPUResource)
	case len(allocation.Hosts) == 0:
		return nil, fmt.Errorf("no Kubernetes node matches the node_selector %q; `kubectl get nodes --show-labels` shows their labels", settings.NodeSelector)
	case settings.RackLabel != "" && !slices.ContainsFunc(allocation.Hosts, hasRack):
		return nil, fmt.Errorf("no Kubernetes node has the rack_label %q; `kubectl get nodes --show-labels` shows their labels", settings.RackLabel)
	}
	return allocation, nil
}
