package kubernetes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	containerName = "muster"
	// runLabel has the name of the run, and jobLabel that of a pod's Job.
	runLabel, jobLabel = "muster/run", "muster/job"
	// workDir is a volume of the pod's own, since the image's files and its user's home may not be writable.
	workDir = "/.muster"
	// workerFile gets the process id of the worker.
	workerFile = workDir + "/worker"
	// keepFinished is how long an ended pod keeps its reason for the runner to read.
	keepFinished = 20 * time.Second
	// gracePeriod is the time between SIGTERM and SIGKILL when a pod is deleted.
	gracePeriod = 5 * time.Second
)

// firstProcess ends when the worker does, and the kernel then kills all else in the container. The worker
// cannot be process 1 itself, since that ignores the SIGKILL of its own timer. Kubernetes expands "$(" and "$$".
const firstProcess = `trap 'exit 143' TERM
until [[ -s ` + workerFile + ` ]]; do sleep 0.5 & wait; done
read -r pid <` + workerFile + `
while [[ -e /proc/$pid ]]; do sleep 1 & wait; done`

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type metadata struct {
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type podTemplate struct {
	Metadata metadata `json:"metadata"`
	Spec     object   `json:"spec"`
}

type podManifest struct {
	typeMeta
	podTemplate
}

type jobManifest struct {
	typeMeta
	Metadata metadata `json:"metadata"`
	Spec     struct {
		BackoffLimit            int         `json:"backoffLimit"`
		ActiveDeadlineSeconds   int         `json:"activeDeadlineSeconds"`
		TTLSecondsAfterFinished int         `json:"ttlSecondsAfterFinished"`
		Template                podTemplate `json:"template"`
	} `json:"spec"`
}

// jobFor returns the Job of one node.
func (l *kubernetesLauncher) jobFor(p *pod) (jobManifest, error) {
	site := l.setup.Launch.PodTemplate
	labels := map[string]string{"app.kubernetes.io/name": "muster"}
	maps.Copy(labels, site.Labels)
	labels[runLabel] = l.name
	labels[jobLabel] = p.job

	job := jobManifest{typeMeta: typeMeta{"batch/v1", "Job"}, Metadata: metadata{Name: p.job, Labels: labels}}
	job.Spec.ActiveDeadlineSeconds = int(lease.Seconds())
	job.Spec.TTLSecondsAfterFinished = int(keepFinished.Seconds())
	job.Spec.Template.Metadata = metadata{Labels: labels, Annotations: site.Annotations}
	var err error
	job.Spec.Template.Spec, err = podSpec(site.Spec, podRequest{
		node: p.node.Host, image: l.settings.Image, gpuResource: l.settings.GPUResource, gpus: p.gpus,
	})
	if err != nil {
		return job, fmt.Errorf("%s: %w", l.settings.PodTemplate, err)
	}
	return job, nil
}

// A podRequest is muster's part of a pod.
type podRequest struct {
	node, image, gpuResource string
	gpus                     int
}

// podSpec adds what muster needs to the site's spec, which may be nil, and keeps all else.
func podSpec(site json.RawMessage, request podRequest) (object, error) {
	var e editor
	spec := e.object(object{"spec": site}, "spec")
	spec["restartPolicy"] = encode("Never")
	spec["terminationGracePeriodSeconds"] = encode(gracePeriod.Seconds())
	spec.setDefault("automountServiceAccountToken", encode(false))
	spec.setDefault("enableServiceLinks", encode(false))
	// The pod's own name differs in every run, and `--resume` would take its node for another machine.
	spec["hostname"] = encode(hostnameOf(request.node))
	e.pin(spec, request.node)

	container := object{}
	if containers := e.list(spec, "containers"); len(containers) > 0 {
		container = containers[0]
	}
	container["name"] = encode(containerName)
	container["image"] = encode(request.image)
	container["command"] = encode([]string{"bash", "--noprofile", "--norc", "-c", firstProcess})
	// These belong to the command that muster has replaced.
	for _, key := range []string{"args", "livenessProbe", "readinessProbe", "startupProbe"} {
		delete(container, key)
	}

	e.mount(spec, container, "muster-work", workDir, object{})
	// The libraries pass data between ranks through /dev/shm, which has only 64 MiB unless it is a volume.
	isShared := func(mount object) bool { return bytes.Equal(mount["mountPath"], encode("/dev/shm")) }
	if !slices.ContainsFunc(e.list(container, "volumeMounts"), isShared) && !bytes.Equal(spec["hostIPC"], encode(true)) {
		e.mount(spec, container, "muster-shm", "/dev/shm", object{"medium": encode("Memory")})
	}
	if request.gpuResource != "" {
		e.askForGPUs(spec, container, request)
	}
	spec["containers"] = encode([]object{container})
	return spec, e.err
}

// pin uses an affinity and not nodeName, so that the scheduler waits for the node's GPUs, and says what is lacking.
func (e *editor) pin(spec object, node string) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	affinity := e.object(spec, "affinity")
	nodeAffinity := e.object(affinity, "nodeAffinity")
	selector := e.object(nodeAffinity, required)
	terms := e.list(selector, "nodeSelectorTerms")
	if len(terms) == 0 {
		terms = []object{{}}
	}
	// A node need match only one of the terms, so each must name it.
	for _, term := range terms {
		e.add(term, "matchFields", object{"key": encode("metadata.name"), "operator": encode("In"), "values": encode([]string{node})})
	}
	selector["nodeSelectorTerms"] = encode(terms)
	nodeAffinity[required] = encode(selector)
	affinity["nodeAffinity"] = encode(nodeAffinity)
	spec["affinity"] = encode(affinity)
}

func (e *editor) mount(spec, container object, name, path string, emptyDir object) {
	e.add(spec, "volumes", object{"name": encode(name), "emptyDir": encode(emptyDir)})
	e.add(container, "volumeMounts", object{"name": encode(name), "mountPath": encode(path)})
}

func (e *editor) askForGPUs(spec, container object, request podRequest) {
	resources := e.object(container, "resources")
	for _, key := range []string{"limits", "requests"} {
		amounts := e.object(resources, key)
		amounts[request.gpuResource] = encode(strconv.Itoa(request.gpus))
		resources[key] = encode(amounts)
	}
	container["resources"] = encode(resources)
	// Many clusters keep other pods off GPU nodes with a taint of the resource's name.
	e.add(spec, "tolerations", object{"key": encode(request.gpuResource), "operator": encode("Exists"), "effect": encode("NoSchedule")})
}

var notInHostname = regexp.MustCompile(`[^a-z0-9]+`)

func hostnameOf(node string) string {
	const maxLength = 63
	name := notInHostname.ReplaceAllString(strings.ToLower(node), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), maxLength)], "-"), "node")
}

// An object is a part of a manifest. The values that muster does not change stay as the user wrote them.
type object map[string]json.RawMessage

func (o object) setDefault(key string, value json.RawMessage) {
	if o[key] == nil {
		o[key] = value
	}
}

// An editor reads the parts of the user's manifest, and keeps the first error.
type editor struct{ err error }

// object returns an empty object for a key that is missing.
func (e *editor) object(parent object, key string) object {
	var value object
	if raw := parent[key]; raw != nil && json.Unmarshal(raw, &value) != nil {
		e.err = cmp.Or(e.err, fmt.Errorf("`%s` must hold keys and values", key))
	}
	if value == nil {
		return object{}
	}
	return value
}

func (e *editor) list(parent object, key string) []object {
	var values []object
	raw := parent[key]
	isEmpty := func(value object) bool { return value == nil }
	if raw != nil && (json.Unmarshal(raw, &values) != nil || slices.ContainsFunc(values, isEmpty)) {
		e.err = cmp.Or(e.err, fmt.Errorf("`%s` must be a list whose entries hold keys and values", key))
		return nil
	}
	return values
}

func (e *editor) add(parent object, key string, value object) {
	parent[key] = encode(append(e.list(parent, key), value))
}

func encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // The values are muster's own types, or JSON that was read before.
	}
	return text
}

// asStream writes manifests one after another, as `kubectl create` reads them.
func asStream[T any](manifests []T) []byte {
	var stream []byte
	for _, manifest := range manifests {
		stream = append(stream, encode(manifest)...)
		stream = append(stream, '\n')
	}
	return stream
}
