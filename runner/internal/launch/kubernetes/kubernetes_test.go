package kubernetes

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"muster/config/examples"
)

var request = podRequest{node: "ip-10-0-0-7.lab", image: "site/rocm", gpuResource: "amd.com/gpu", gpus: 8}

func TestThePodKeepsTheSitesSettings(t *testing.T) {
	spec, err := podSpec([]byte(`{"hostIPC": true, "tolerations": [{"key": "new"}], "priority": 2000000001,
		"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": []}, {}]}}},
		"containers": [{"name": "x", "args": ["infinity"], "livenessProbe": {}, "resources": {"limits": {"rdma/ib": 1}, "requests": {"amd.com/gpu": 2}}}]}`), request)
	if err != nil {
		t.Fatal(err)
	}
	text := string(encode(spec))
	for part, count := range map[string]int{
		`"values":["ip-10-0-0-7.lab"]`: 2, `"amd.com/gpu":"8"`: 2, `"rdma/ib":1`: 1, `{"key":"new"}`: 1, `"priority":2000000001`: 1,
		`"hostname":"ip-10-0-0-7-lab"`: 1, "infinity": 0, "livenessProbe": 0, "/dev/shm": 0,
	} {
		if strings.Count(text, part) != count {
			t.Errorf("want %s %d times in %s", part, count, text)
		}
	}
	if strings.Contains(firstProcess, "$(") || strings.Contains(firstProcess, "$$") {
		t.Error("Kubernetes would rewrite the pod's command")
	}
}

// FuzzPodSpec wants an error, or a pod that can run only on its node.
func FuzzPodSpec(f *testing.F) {
	for _, seed := range []string{`null`, `{"containers": [null]}`, `{"affinity": []}`, `{"containers": [{"resources": {"limits": 1}}]}`, `{"volumes": {}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, site string) {
		spec, err := podSpec([]byte(site), request)
		if err == nil && !strings.Contains(string(spec["affinity"]), request.node) {
			t.Errorf("got %s", encode(spec))
		}
	})
}

func TestTheDocumentedRBACHasWhatMusterAsksFor(t *testing.T) {
	file, err := examples.Files.Open("kubernetes/rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var granted []string
	for documents := yaml.NewDecoder(file); ; {
		var role struct {
			Rules []struct{ Resources, Verbs []string }
		}
		if documents.Decode(&role) != nil {
			break
		}
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				granted = append(granted, verb+" "+rule.Resources[0])
			}
		}
	}
	// With get on pods/exec, kubectl uses WebSockets. It also works without.
	asked := []string{"get pods/exec", listEvents.String(), listNodes.String()}
	for _, p := range requiredPermissions {
		asked = append(asked, p.String())
	}
	slices.Sort(granted)
	slices.Sort(asked)
	if !slices.Equal(granted, asked) {
		t.Errorf("rbac.yaml grants %q, and muster asks for %q", granted, asked)
	}
}

func podOf(t *testing.T, text string) (pod *podObject) {
	if err := json.Unmarshal([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestWhoIsToBlameForALostWorker(t *testing.T) {
	const (
		running   = `{"status": {"phase": "Running"}}`
		succeeded = `{"status": {"phase": "Succeeded"}}`
		// The Job's own clean-up deletes the pod soon after.
		outOfMemory = `{"metadata": {"deletionTimestamp": "t"}, "status": {"containerStatuses": [{"name": "muster", "state": {"terminated": {"reason": "OOMKilled"}}}]}}`
		preempted   = `{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}}`
		pressure    = `{"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": "low on memory"}]}}`
	)
	for name, test := range map[string]struct {
		pod            string
		loss           loss
		fault, removal string
	}{
		"silent":              {pod: running},
		"crashed":             {pod: succeeded, loss: loss{streamEnded: true, workerDied: true, othersEnded: true}},
		"out of memory":       {pod: outOfMemory, loss: loss{streamEnded: true, workerDied: true}, fault: "OOMKilled"},
		"node pressure":       {pod: pressure, loss: loss{streamEnded: true, workerDied: true}, fault: "low on memory"},
		"kubelet stopped":     {pod: running, loss: loss{streamEnded: true}, fault: "kubelet"},
		"force-deleted":       {pod: "null", loss: loss{streamEnded: true, workerDied: true}, removal: "deleted"},
		"preempted":           {pod: preempted, loss: loss{streamEnded: true, workerDied: true}, removal: "PreemptionByScheduler"},
		"a proxy hung up":     {pod: succeeded, loss: loss{streamEnded: true}, removal: "lost its connection"},
		"all streams at once": {pod: running, loss: loss{streamEnded: true, othersEnded: true}, removal: "lost its connection"},
	} {
		test.loss.pod = podOf(t, test.pod)
		fault, removal := test.loss.judge()
		if !strings.Contains(fault, test.fault) || !strings.Contains(removal, test.removal) || (removal == "") != (test.removal == "") {
			t.Errorf("%s: got the fault %q and the removal %q", name, fault, removal)
		}
	}
}

func TestAPodThatPullsItsImageHasNoObstacle(t *testing.T) {
	creating := podOf(t, `{"status": {"conditions": [{"type": "PodScheduled", "status": "True"}],
		"containerStatuses": [{"name": "muster", "state": {"waiting": {"reason": "ContainerCreating"}}}]}}`)
	if why := obstacle(creating, &event{Type: "Normal", cause: cause{Reason: "Pulling"}}); why != "" {
		t.Error(why)
	}
	if why := obstacle(creating, &event{Type: "Warning", cause: cause{"FailedCreatePodSandBox", "no network rail0"}}); !strings.Contains(why, "no network rail0") {
		t.Errorf("got %q", why)
	}
	if why := obstacle(creating, &event{Type: "Warning", cause: cause{Reason: "DNSConfigForming"}}); why != "" {
		t.Error(why)
	}
	if why := obstacle(nil, &event{Type: "Warning", cause: cause{"FailedCreate", "exceeded quota"}}); !strings.Contains(why, "exceeded quota") {
		t.Errorf("got %q", why)
	}
}
