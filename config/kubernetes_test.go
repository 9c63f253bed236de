package config

import (
	"strings"
	"testing"

	"muster/schemas"
)

const withTemplate = "cluster: {nodes: [a, b], kubernetes: {pod_template: pod.yaml}}"

func TestAPodTemplateAsYAMLOrJSON(t *testing.T) {
	const asYAML = "apiVersion: v1\nkind: Pod\nmetadata: {namespace: lab, labels: {a: b}}\nspec:\n  hostNetwork: true\n  containers: [{image: site/rocm}]\n"
	for name, text := range map[string]string{
		"YAML":    asYAML,
		"Windows": "\ufeff" + strings.ReplaceAll("---\n"+asYAML, "\n", "\r\n"),
		"JSON":    `{"metadata": {"namespace": "lab", "labels": {"a": "b"}}, "spec": {"containers":[{"image":"site/rocm"}],"hostNetwork":true}}`,
	} {
		setup := mustLoad(t, "config.yaml", clean, "cluster.yaml", withTemplate, "pod.yaml", text)
		settings, template := setup.Cluster.Kubernetes, setup.Launch.PodTemplate
		if setup.Launch.Launcher != "kubernetes" || settings.Image != "site/rocm" || settings.Namespace != "lab" || template.Labels["a"] != "b" ||
			string(template.Spec) != `{"containers":[{"image":"site/rocm"}],"hostNetwork":true}` {
			t.Errorf("%s: got %+v and %s", name, settings, template.Spec)
		}
	}
}

func TestMistakesInAPodTemplate(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Job\nspec: {}":                            "pod.yaml:1: kind: is Job, but the template must be a Pod",
		"hostNetwork: true":                              "pod.yaml:1: spec: is required",
		"spec:\n  nodeName: a":                           "pod.yaml:2: spec.nodeName: would put every pod on one node",
		"spec:\n  containers:\n  - name: a\n  - name: b": "pod.yaml:4: spec.containers[1]: a second container would keep the pod running",
		"metadata: {labels: {a: 1}}\nspec: {}":           "quote the values of labels",
		"spec: {containers: [{name: a}]}":                "cluster.kubernetes.image: is required",
	} {
		_, err := load(t, "config.yaml", clean, "cluster.yaml", withTemplate, "pod.yaml", text)
		wantErrors(t, err, want)
	}
}

// None of these may call kubectl, which would find the nodes of whatever cluster this machine knows.
func TestMistakesInTheKubernetesSettings(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for cluster, want := range map[string]string{
		"kubernetes: {image: x}":                                      "does not say which nodes to use",
		"kubernetes: {gpu_resource: amd.com/gpu}":                     "image: is required",
		"kubernetes: {image: x, gpu_resource: 8}":                     "is not the name of a resource",
		"kubernetes: {image: x, gpu_resource: amd.com/gpu}":           "kubectl is not in PATH",
		"nodes: [a, b], kubernetes: {image: x, gpus_per_node: 8}":     "needs gpu_resource",
		"nodes: [a, b], kubernetes: {image: x, namespace: My_Team}":   "is not the name of a namespace",
		"nodes: [a, b], kubernetes: {image: x, pod_template: absent}": "cannot read the pod template",
		"nodes: [a, b], kubernetes: {image: x}, ssh: {user: u}":       "cluster.ssh: has no effect beside `kubernetes`",
		"env: {A: b}": "cluster.nodes: is required",
	} {
		_, err := load(t, "config.yaml", clean, "cluster.yaml", "cluster: {"+cluster+"}")
		wantErrors(t, err, want)
	}
}

func TestTheImageIsNeverLeftUnused(t *testing.T) {
	cluster := inMemory(t, "cluster: {kubernetes: {image: x}}")
	sources := Sources{ConfigFile: "config.yaml", ConfigText: clean, ClusterFile: cluster, Hosts: "a[1-2]"}
	setup, err := Load(sources)
	if err != nil || len(setup.Cluster.Nodes) != 2 || setup.Cluster.Kubernetes.PendingTimeout == schemas.Duration(0) {
		t.Fatalf("got %+v, %v", setup, err)
	}
	sources.Launch = &Launch{Launcher: LauncherSSH}
	_, err = Load(sources)
	wantErrors(t, err, "--launcher ssh would not use the image")

	_, err = Load(Sources{ConfigFile: "config.yaml", ConfigText: clean, Hosts: "a[1-2]", Launch: &Launch{Launcher: "kubernetes"}})
	wantErrors(t, err, "--launcher kubernetes needs an image")
}
