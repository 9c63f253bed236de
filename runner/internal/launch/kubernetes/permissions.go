package kubernetes

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"muster/config/launcher/kubectl"
	"muster/schemas"
)

// A permission is one verb on one resource, as RBAC has them.
type permission struct {
	Verb        string `json:"verb"`
	Group       string `json:"group,omitempty"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
}

func (p permission) String() string {
	return strings.TrimSuffix(p.Verb+" "+p.Resource+"/"+p.Subresource, "/")
}

var (
	// requiredPermissions must agree with the Role in config/examples/kubernetes/rbac.yaml.
	requiredPermissions = []permission{
		{Verb: "create", Group: "batch", Resource: "jobs"},
		{Verb: "get", Group: "batch", Resource: "jobs"},
		{Verb: "patch", Group: "batch", Resource: "jobs"},
		{Verb: "delete", Group: "batch", Resource: "jobs"},
		{Verb: "create", Resource: "pods"},
		{Verb: "get", Resource: "pods"},
		{Verb: "list", Resource: "pods"},
		{Verb: "create", Resource: "pods", Subresource: "exec"},
	}
	// Without these two, muster explains less, and must be told the number of GPUs.
	listEvents = permission{Verb: "list", Resource: "events"}
	listNodes  = permission{Verb: "list", Resource: "nodes"}
)

// An accessReview asks the API server whether the user has a permission. Every user may ask that.
type accessReview struct {
	typeMeta
	Spec struct {
		ResourceAttributes struct {
			permission
			Namespace string `json:"namespace,omitempty"`
		} `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

// checkPermissions finds a missing permission now, rather than when a Job cannot be kept alive or deleted.
func (l *kubernetesLauncher) checkPermissions(ctx context.Context) (allowed map[permission]bool, err error) {
	var reviews []accessReview
	for _, p := range append([]permission{listEvents, listNodes}, requiredPermissions...) {
		review := accessReview{typeMeta: typeMeta{"authorization.k8s.io/v1", "SelfSubjectAccessReview"}}
		review.Spec.ResourceAttributes.permission = p
		if p != listNodes {
			review.Spec.ResourceAttributes.Namespace = l.client.Namespace
		}
		reviews = append(reviews, review)
	}
	printed, err := l.client.Run(ctx, asStream(reviews), "create", "--validate=false", "--filename=-", "--output=json")
	if err != nil {
		return nil, unreachable(err)
	}
	allowed = map[permission]bool{}
	for answers := json.NewDecoder(bytes.NewReader(printed)); answers.More(); {
		var review accessReview
		if err := answers.Decode(&review); err != nil {
			return nil, fmt.Errorf("kubectl did not print JSON: %w", err)
		}
		allowed[review.Spec.ResourceAttributes.permission] = review.Status.Allowed
	}

	var missing []string
	for _, p := range requiredPermissions {
		if !allowed[p] {
			missing = append(missing, p.String())
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("your Kubernetes user lacks these permissions in the namespace %s: %s; "+
			"`muster init kubernetes` writes an rbac.yaml that grants them", l.client.Namespace, strings.Join(missing, ", "))
	}
	return allowed, nil
}

// planPods decides the name of each node's Job, and how many GPUs its pod asks for.
func (l *kubernetesLauncher) planPods(ctx context.Context, nodes []schemas.Node, allowed map[permission]bool) error {
	var known map[string]kubectl.Node
	if allowed[listNodes] {
		listed, err := l.client.Nodes(ctx, "")
		if err != nil {
			return unreachable(err)
		}
		known = map[string]kubectl.Node{}
		for _, node := range listed {
			known[node.Metadata.Name] = node
		}
	}

	stated := l.statedGPUs()
	need := l.options.GPUs
	if l.settings.GPUResource != "" && stated == 0 && known == nil && need.AllFor != "" {
		// With a guess, the stage would pass after it had tested only some of the GPUs.
		return fmt.Errorf("the stage %s tests all GPUs of a node, and your Kubernetes user may not list nodes to count them; "+
			"set cluster.kubernetes.gpus_per_node, or get the permission to list nodes", need.AllFor)
	}
	l.pods = map[string]*pod{}
	for i, node := range nodes {
		p := &pod{launcher: l, node: node, job: fmt.Sprint(l.name, "-", i), gpus: stated}
		listed, exists := known[node.Host]
		if known != nil && !exists {
			p.refusal = fmt.Errorf("the Kubernetes cluster has no node %s; give each host as `kubectl get nodes` names it", node.Host)
		}
		if stated == 0 {
			// A node that has too few GPUs is asked for enough, so that the scheduler gives the reason.
			capacity, _ := strconv.Atoi(listed.Status.Capacity[l.settings.GPUResource])
			p.gpus = max(capacity, need.Ranks)
		}
		l.pods[node.Name] = p
	}
	return nil
}

// statedGPUs is the number that the cluster file or the pod template gives, or 0.
func (l *kubernetesLauncher) statedGPUs() int {
	if l.settings.GPUsPerNode > 0 {
		return l.settings.GPUsPerNode
	}
	var spec struct {
		Containers []struct {
			Resources struct{ Limits map[string]json.RawMessage }
		}
	}
	if json.Unmarshal(l.setup.Launch.PodTemplate.Spec, &spec) != nil || len(spec.Containers) == 0 {
		return 0
	}
	// A quantity is written as a number or as a string.
	count, _ := strconv.Atoi(strings.Trim(string(spec.Containers[0].Resources.Limits[l.settings.GPUResource]), `"`))
	return count
}

// dryRun lets the cluster judge a Job before anything starts. The Job's pod is tried too,
// because Pod Security, quotas and most webhooks accept a Job and then refuse its pod.
func (l *kubernetesLauncher) dryRun(ctx context.Context, job jobManifest) error {
	trial := podManifest{typeMeta: typeMeta{"v1", "Pod"}, podTemplate: job.Spec.Template}
	trial.Metadata.Name = job.Metadata.Name
	// The pod comes first, so that a misspelt field is named by its place in the user's template.
	const names = `--output=jsonpath={range .spec.containers[*]}{.name}{" "}{end}`
	printed, err := l.client.Run(ctx, asStream([]podManifest{trial}), "create", "--dry-run=server", "--filename=-", names)
	if err == nil {
		_, err = l.client.Run(ctx, asStream([]jobManifest{job}), "create", "--dry-run=server", "--validate=false", "--filename=-")
	}
	if err != nil {
		return fmt.Errorf("the Kubernetes cluster refuses muster's pod in a dry run: %w; change the pod template or the namespace", err)
	}
	if containers := strings.Fields(string(printed)); len(containers) > 1 {
		return fmt.Errorf("the Kubernetes cluster adds a container to muster's pod, which then has %s, and would keep running after muster has ended; "+
			"turn the injection off with a label or an annotation in the pod template", strings.Join(containers, " and "))
	}
	return nil
}
