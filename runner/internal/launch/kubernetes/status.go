package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A podObject is the part of a pod that muster reads.
type podObject struct {
	Metadata struct {
		Name              string
		Labels            map[string]string
		DeletionTimestamp string
	}
	Status struct {
		cause
		Phase                                    string
		PodIP                                    string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

// A cause is how Kubernetes gives a reason: a word for programs, and a sentence.
type cause struct{ Reason, Message string }

func (c cause) String() string {
	message := strings.TrimRight(strings.Join(strings.Fields(c.Message), " "), ".")
	return strings.Trim(c.Reason+": "+message, ": ")
}

type condition struct {
	cause
	Type, Status string
}

type containerStatus struct {
	Name, ImageID string
	State         struct {
		Waiting    *cause
		Running    *struct{}
		Terminated *struct {
			cause
			ExitCode int
		}
	}
}

// An event is the cluster's note on a Job or a pod.
type event struct {
	cause
	Type                     string
	InvolvedObject           struct{ Name string }
	LastTimestamp, EventTime time.Time
}

// at has whole seconds, since some components write no more.
func (e *event) at() time.Time {
	if e.LastTimestamp.IsZero() {
		return e.EventTime.Truncate(time.Second)
	}
	return e.LastTimestamp
}

// blockingWarnings keep a pod from starting. A kubelet also warns of much that does not, such as a long list of name servers.
var blockingWarnings = []string{
	"FailedCreate", "FailedCreatePodSandBox", "NetworkNotReady", "FailedMount", "FailedAttachVolume", "FailedPrepareDynamicResources",
}

// tellsOfProgress is false for a warning that neither blocks a pod nor shows that it has got further.
func (e *event) tellsOfProgress() bool { return e.Type != "Warning" || e.warning() != "" }

// warning is empty unless there is an event, and that blocks the pod.
func (e *event) warning() string {
	if e == nil || !slices.Contains(blockingWarnings, e.Reason) {
		return ""
	}
	return e.String()
}

func (p *podObject) container() (status containerStatus) {
	for _, status := range p.Status.ContainerStatuses {
		if status.Name == containerName {
			return status
		}
	}
	return status
}

func (p *podObject) condition(kind, status string) (found cause, exists bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return c.cause, true
		}
	}
	return found, false
}

func (p *podObject) isReady() bool { return p.container().State.Running != nil && p.Status.PodIP != "" }

func (p *podObject) hasEnded() bool {
	return p.container().State.Terminated != nil || p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded"
}

// digest takes the hash from an image's id, which is "sha256:…" or "name@sha256:…".
func (p *podObject) digest() string {
	id := p.container().ImageID
	if i := strings.LastIndex(id, "sha256:"); i >= 0 {
		return id[i:]
	}
	return id
}

// nodeFault says why the pod's own node has ended it. It is empty if the node has not.
func (p *podObject) nodeFault() string {
	disruption, _ := p.condition("DisruptionTarget", "True")
	ended := p.container().State.Terminated
	switch {
	case ended != nil && ended.Reason == "OOMKilled":
		return "Kubernetes reports that the pod ran out of memory (OOMKilled); raise or remove the memory limit of the pod template or the namespace"
	case p.Status.Reason != "":
		return fmt.Sprintf("the node's kubelet ended the pod (%v)", p.Status.cause)
	case disruption.Reason == "TerminationByKubelet":
		return fmt.Sprintf("the node's kubelet ended the pod (%v)", disruption)
	default:
		return ""
	}
}

// removal says how the pod was taken from the run, as by a user, a drain or the scheduler. It is empty if it was not.
func (p *podObject) removal() string {
	if disruption, disrupted := p.condition("DisruptionTarget", "True"); disrupted {
		return fmt.Sprintf("was evicted (%v)", disruption)
	}
	if p.Metadata.DeletionTimestamp != "" {
		return "was deleted"
	}
	return ""
}

// failureToStart says why a pod has ended before a worker came.
func (p *podObject) failureToStart() string {
	if fault := p.nodeFault(); fault != "" {
		return fault
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("the pod's container %s ended with status %d (%v); the image needs bash and coreutils", status.Name, ended.ExitCode, ended.cause)
		}
	}
	return "the pod ended before the worker started"
}

// obstacle says what keeps a pod from starting, and is empty while it makes progress.
// The pod is nil if its Job has not made it yet, and latest is nil if no event is known.
func obstacle(p *podObject, latest *event) string {
	if p == nil {
		if warning := latest.warning(); warning != "" {
			return fmt.Sprintf("its Job cannot create it (%s)", warning)
		}
		return "its Job has not created it; a quota or a queue may be holding it back"
	}
	if refusal, unscheduled := p.condition("PodScheduled", "False"); unscheduled {
		return fmt.Sprintf("it cannot be scheduled (%v); free the node's GPUs, or tolerate its taints in the pod template", refusal)
	}
	if _, scheduled := p.condition("PodScheduled", "True"); !scheduled {
		return "no scheduler has looked at it"
	}
	statuses := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	if len(statuses) == 0 {
		return "the node's kubelet has not taken it up; check that the kubelet runs"
	}
	for _, status := range statuses {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return fmt.Sprintf("its container %s cannot start (%v)", status.Name, waiting)
		}
	}
	// A volume or a network that cannot be set up shows only as an event.
	if warning := latest.warning(); warning != "" {
		return fmt.Sprintf("the node cannot set it up (%s)", warning)
	}
	return ""
}
