package config

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"time"
	"unicode"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

const kubernetesPath = "cluster.kubernetes"

// A PodTemplate is the site's part of each pod. The API server judges its fields, so muster keeps them as JSON.
type PodTemplate struct {
	Labels, Annotations map[string]string
	// Spec is the pod's spec. It is nil if the cluster file names no template.
	Spec json.RawMessage
}

var (
	namespaceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	resourceName  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*/[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// loadKubernetes checks the settings for Kubernetes and fills in their defaults.
// It returns the pod template, and the document with that file's mistakes.
func loadKubernetes(d *document, cluster *schemas.Cluster, namesNodes bool) (template PodTemplate, templateDoc *document) {
	settings := cluster.Kubernetes
	if settings == nil || !d.sound(kubernetesPath) {
		return template, nil
	}
	key := func(name string) string { return child(kubernetesPath, name) }
	settings.StartTimeout = cmp.Or(settings.StartTimeout, schemas.Duration(15*time.Minute))
	settings.PendingTimeout = cmp.Or(settings.PendingTimeout, schemas.Duration(time.Minute))
	if settings.PodTemplate != "" {
		d.localize(key("pod_template"), &settings.PodTemplate, d.dir())
		template, templateDoc = readPodTemplate(settings)
	}

	switch {
	case settings.Image == "" && !templateDoc.hasProblems():
		d.failf(key("image"), "is required; name an image that has the vendor's libraries, bash and coreutils")
	case strings.ContainsFunc(settings.Image, unicode.IsSpace):
		d.failf(key("image"), "%q has a space; give only the image's name and tag", settings.Image)
	}
	if settings.Namespace != "" && !namespaceName.MatchString(settings.Namespace) {
		d.failf(key("namespace"), "%q is not the name of a namespace; use lower-case letters, digits and -", settings.Namespace)
	}
	switch {
	case settings.GPUResource != "" && !resourceName.MatchString(settings.GPUResource):
		d.failf(key("gpu_resource"), "%q is not the name of a resource; write it as amd.com/gpu or nvidia.com/gpu, and a number as gpus_per_node", settings.GPUResource)
	case settings.GPUResource != "":
	case settings.GPUsPerNode != 0:
		d.failf(key("gpus_per_node"), "needs gpu_resource; add that, such as amd.com/gpu or nvidia.com/gpu")
	case !namesNodes && settings.NodeSelector == "":
		d.failf(kubernetesPath, "does not say which nodes to use; add gpu_resource or node_selector, or list the nodes under cluster.nodes")
	}
	for _, other := range []string{"cluster.ssh", "cluster.container"} {
		if d.has(other) {
			d.failf(other, "has no effect beside `kubernetes`, which reaches the nodes through pods; remove one of the two")
		}
	}
	return template, templateDoc
}

// readPodTemplate also gives the settings the template's image and namespace, where they have none.
func readPodTemplate(settings *schemas.Kubernetes) (template PodTemplate, d *document) {
	d = newDocument(string(settings.PodTemplate))
	text, err := readText(d.file)
	if err != nil {
		d.failf("", "cannot read the pod template: %v", err)
		return template, d
	}
	d.parse(text)
	if d.root == nil {
		return template, d
	}
	checkPodTemplate(d)
	if len(d.problems) > 0 {
		return template, d
	}

	var pod struct {
		Metadata struct {
			Namespace           string
			Labels, Annotations map[string]string
		}
		Spec json.RawMessage
	}
	asJSON, err := manifestAsJSON(text)
	if err == nil {
		err = json.Unmarshal(asJSON, &pod)
	}
	if err != nil {
		d.failf("", "is not a Pod manifest (%v); quote the values of labels and annotations, and the keys that are numbers", err)
		return template, d
	}
	settings.Namespace = cmp.Or(settings.Namespace, pod.Metadata.Namespace)
	if containers := lookup(lookup(d.root, "spec"), "containers"); containers != nil && len(containers.Content) > 0 {
		if image := lookup(containers.Content[0], "image"); image != nil {
			settings.Image = cmp.Or(settings.Image, image.Value)
		}
	}
	return PodTemplate{Labels: pod.Metadata.Labels, Annotations: pod.Metadata.Annotations, Spec: pod.Spec}, d
}

func manifestAsJSON(text string) ([]byte, error) {
	if json.Valid([]byte(text)) {
		return []byte(text), nil
	}
	var manifest any // Only the API server knows the manifest's types.
	if err := yaml.Unmarshal([]byte(text), &manifest); err != nil {
		return nil, err
	}
	return json.Marshal(manifest)
}

// checkPodTemplate refuses what the API server would accept, but muster cannot work with.
func checkPodTemplate(d *document) {
	if kind := lookup(d.root, "kind"); kind != nil && kind.Value != "Pod" {
		d.failAt(kind.Line, "kind", "is %s, but the template must be a Pod; keep only the pod's own `metadata` and `spec`", kind.Value)
		return
	}
	spec := lookup(d.root, "spec")
	if spec == nil || spec.Kind != yaml.MappingNode {
		d.failAt(d.root.Line, "spec", "is required; write the template as a Pod manifest")
		return
	}
	if node := lookup(spec, "nodeName"); node != nil {
		d.failAt(node.Line, "spec.nodeName", "would put every pod on one node; remove it, since muster places each pod itself")
	}
	containers := lookup(spec, "containers")
	if containers != nil && containers.Kind == yaml.SequenceNode && len(containers.Content) > 1 {
		d.failAt(containers.Content[1].Line, "spec.containers[1]", "a second container would keep the pod running after muster has ended; "+
			"make it a sidecar, by moving it to initContainers with `restartPolicy: Always`")
	}
}
