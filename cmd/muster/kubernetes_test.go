//go:build kubernetes

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// TestKubernetes has all tests that need the cluster, which starts once. See .ci/kubernetes.
func TestKubernetes(t *testing.T) {
	s := newKubeSite(t, 4)
	for node, rack := range map[string]string{"n1": "r1", "n2": "r1", "n3": "r2", "n4": "r2"} {
		s.Kubectl(t, "label", "node", node, "rack="+rack)
	}
	t.Run("side by side", func(t *testing.T) {
		parallel := func(name string, needsSlow bool, test func(*podBed)) {
			t.Run(name, func(t *testing.T) {
				if needsSlow && !*slow {
					t.Skip("needs -slow")
				}
				t.Parallel()
				test(s.bed(t))
			})
		}
		// Only the first of these asks for GPUs, since it takes all of them.
		parallel("a staged plan passes and resumes", false, aStagedPlanPassesAndResumes)
		parallel("a killed runner leaves nothing", false, aKilledRunnerLeavesNothing)
		parallel("pods that cannot start", false, podsThatCannotStart)
		parallel("a deleted pod", false, aDeletedPodBlamesNoNode)
		parallel("refusals", false, refusalsComeBeforeAnyPod)
		parallel("a run outlasts the lease", true, aRunOutlastsTheLease)
		parallel("every command", true, everyCommandReachesThePods)
		parallel("a pod without memory", true, aPodThatRunsOutOfMemory)
		parallel("evicted pods", true, evictedPods)
		parallel("a crashed worker", true, aCrashedWorkerIsItsNodesFault)
		parallel("an interrupt", true, anInterruptLeavesNothing)
		parallel("another image", true, anotherImageUnderOneName)
		parallel("a restricted namespace", true, aRestrictedNamespaceAndFewerPermissions)
	})
	t.Run("a stopped kubelet", func(t *testing.T) { aStoppedKubeletIsItsNodesFault(s.bed(t)) })
	t.Run("a frozen API server", func(t *testing.T) {
		if !*slow {
			t.Skip("needs -slow")
		}
		defer s.SignalAPIServer(t, syscall.SIGCONT)
		aLostAPIServerBlamesNoNode(s.bed(t), syscall.SIGSTOP)
	})
	t.Run("a stopped API server", func(t *testing.T) {
		b := s.bed(t)
		aLostAPIServerBlamesNoNode(b, syscall.SIGKILL)
		b.run(spec{perNode: 1}).exits(3).says("cannot reach the Kubernetes cluster", "refused")
		if *slow {
			s.StartAPIServer(t)
			b.awaitNothingLeft()
		}
	})
}

// The machine is busy with the cluster itself, so a node gets time to answer.
const patientTimeouts = "timeouts: {heartbeat: 30s, connect: 60s}"

// startSoak returns once a collective is running between two nodes. A limit on their CPU leaves some to the cluster.
func (b *podBed) startSoak(nodes, limits, timeouts string) *process {
	b.on(pods{nodes: nodes, container: "resources: {limits: {cpu: 150m, " + limits + "}}"})
	running := b.start(spec{perNode: 1, run: "duration: 1h, " + timeouts})
	for {
		run, _ := running.archived()
		switch {
		case run != nil && len(run.Cases[0].Metrics.Rows) > 0:
			return running
		case run != nil && !run.FinishedAt.IsZero(), running.hung.Err() != nil:
			running.wait().fatalf("the soak did not begin")
		}
		time.Sleep(300 * time.Millisecond)
	}
}

func (o *outcome) blamesNobody() *outcome {
	o.Helper()
	o.expect(len(o.atFault()) == 0 && o.Summary.CasesFailed == 0 && o.Failure == nil, "these are blamed: %v", o.atFault())
	return o
}

func aStagedPlanPassesAndResumes(b *podBed) {
	b.on(pods{settings: "gpu_resource: amd.com/gpu, rack_label: rack"})
	const tool = `[[ $(uname -n) == $MUSTER_NODE && $(df --output=size /dev/shm | tail -1) -gt 65536 ]] && { [[ -e DIR/repaired ]] || [[ $MUSTER_NODE != n3 ]]; }`
	plan := spec{perNode: 2, run: "num_ranks: all, " + patientTimeouts, checks: "ignore: [rdma_ports, rdma_counters]", out: "reports: [markdown]", more: stages(
		"{name: audit, kind: audit}", fmt.Sprintf("{name: tool, kind: command, command: %q}", strings.ReplaceAll(tool, "DIR", b.dir)),
		"{name: each, scope: node}", "{name: pairs, scope: pair}", "{name: racks, scope: rack}", "{name: whole}")}

	running := b.start(plan)
	b.Await(b, "8 8 8 8", b.own("get", "pods", `--output=jsonpath={.items[*].spec.containers[0].resources.limits.amd\.com/gpu}`)...)
	first := running.finish().exits(1).unitsAre(1, "n1 passed, n2 passed, n3 failed, n4 passed").unitsAre(4, "n1+n2 passed, n3+n4 passed")
	b.leavesNothing()

	b.write("repaired", "")
	o := b.run(plan, "--resume", first.runDir).exits(0).unitsAre(5, "n1+n2+n3+n4 passed")
	b.leavesNothing()
	o.expect(len(o.Stages[1].Attempts) == 1 && len(o.Stages[5].Attempts) == 0, "more than n3's command was redone: %s", asJSON(o.Stages[5].Attempts))
	o.expect(o.Cluster.Launcher == "kubernetes" && o.Cluster.Kubernetes.Context == "bed", "got %s", asJSON(o.Cluster))
	for _, node := range o.Cluster.Nodes {
		o.expect(*node.Image == schemas.Image{Name: b.Image.Reference, Digest: b.Image.ID}, "got %s, want %s", asJSON(node.Image), b.Image.ID)
	}
	o.expect(o.Stages[0].Units[0].Audit.Host.OS == "", "the audit takes the image's system for the node's")
	report := testbed.Read(b, o.runDir+"/report.md")
	for _, text := range []string{b.Image.ID, "context bed, namespace muster", "runs as root and is privileged", "does not see the node's firewall"} {
		o.expect(strings.Contains(strings.ReplaceAll(report, `\`, ""), text), "the report lacks %q:\n%s", text, report)
	}
}

// One pod runs a worker, and the other still waits for its node, so that only its Job's deadline can end it.
func aKilledRunnerLeavesNothing(b *podBed) {
	b.on(pods{nodes: "n[1-2]", spec: "nodeSelector: {kubernetes.io/hostname: n1}", settings: "pending_timeout: 1h"})
	running := b.start(spec{perNode: 1, run: patientTimeouts})
	// The deadline of a Job whose worker runs has been lifted, and that of the other has been renewed.
	testbed.Eventually(b, "the deadlines to change", func() bool {
		time.Sleep(time.Second)
		deadlines := strings.Fields(b.Kubectl(b, b.own("get", "jobs", "--output=jsonpath={.items[*].spec.activeDeadlineSeconds}")...))
		return len(deadlines) == 1 && deadlines[0] != "45"
	})
	testbed.Must(b, running.cmd.Process.Kill())
	killed := time.Now()
	running.finish()
	b.awaitNothingLeft()
	b.Logf("nothing was left %.0f s after the kill", time.Since(killed).Seconds())
}

func aRunOutlastsTheLease(b *podBed) {
	b.on(pods{nodes: "n1", spec: "initContainers: [{name: slow, image: " + b.Image.Reference + ", command: [sleep, '55']}]", settings: "pending_timeout: 30s"})
	b.run(spec{run: patientTimeouts, more: stages("{name: long, kind: command, command: sleep 55}")}).exits(0)
}

func podsThatCannotStart(b *podBed) {
	quick := spec{perNode: 1, run: patientTimeouts}
	o := b.on(pods{nodes: "n[1-2]", spec: "nodeSelector: {rack: r1}", settings: "gpu_resource: amd.com/gpu, gpus_per_node: 9, pending_timeout: 10s"}).
		run(quick).exits(3).says("cannot be scheduled", "Insufficient amd.com/gpu", "pending_timeout")
	o.check(schemas.CheckReachable, schemas.Failed, "n1", "n2")

	// Nothing listens on the node's own port 1, so the pull fails at once.
	b.on(pods{nodes: "n[1-2]", settings: "image: '127.0.0.1:1/missing:1', pending_timeout: 15s"}).run(quick).exits(3).says("ImagePull", "missing:1")
	b.awaitNothingLeft()
	if !*slow {
		return
	}
	b.on(pods{nodes: "n[1-2]", settings: "image: 'localhost/pause:1'"}).run(quick).exits(3).says(`"bash": executable file not found`, "the image needs bash")
	b.on(pods{nodes: "n[1-2]", settings: "pending_timeout: 15s", container: "envFrom: [{secretRef: {name: absent}}]"}).run(quick).exits(3).says(`secret "absent" not found`)
	b.on(pods{nodes: "n[1-2]", settings: "pending_timeout: 15s"})
	b.write("pod.yaml", "spec: {volumes: [{name: v, configMap: {name: absent}}], containers: [{volumeMounts: [{name: v, mountPath: /v}]}]}")
	b.run(quick).exits(3).says("FailedMount", `configmap "absent" not found`)
	b.on(pods{nodes: "n[1,9]"}).run(quick).exits(3).says("has no node n9").check(schemas.CheckReachable, schemas.Failed, "n9")
}

func aDeletedPodBlamesNoNode(b *podBed) {
	running := b.startSoak("n[1-2]", "", patientTimeouts)
	b.Kubectl(b, "delete", "pod", "--namespace=muster", "--wait=false", b.podOnN2())
	running.finish().exits(130).says("the pod on n2 was deleted; no node is to blame").blamesNobody()
	b.awaitNothingLeft()
}

func evictedPods(b *podBed) {
	running := b.startSoak("n[1-2]", "", patientTimeouts)
	pod := b.podOnN2()
	eviction := b.write("eviction.json", fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod))
	b.Kubectl(b, "create", "--raw=/api/v1/namespaces/muster/pods/"+pod+"/eviction", "--filename="+eviction)
	running.finish().exits(130).says("the pod on n2 was evicted (EvictionByEvictionAPI").blamesNobody()

	// Here the node's own kubelet evicts the pod, and only that node's unit fails.
	b.on(pods{nodes: "n[1-2]", container: "resources: {limits: {ephemeral-storage: 40Mi}}"})
	const fill = `'[[ $MUSTER_NODE == n1 ]] || { head -c 60M /dev/zero >/.muster/filler; sleep 170; }'`
	b.run(spec{perNode: 1, run: patientTimeouts, more: stages("{name: fill, kind: command, command: " + fill + "}")}).
		exits(1).unitsAre(0, "n1 passed, n2 failed").says("Evicted: Pod ephemeral local storage usage exceeds")
}

func aPodThatRunsOutOfMemory(b *podBed) {
	// Under cgroups v1 the kernel kills one process at a time. The test has it choose the worker first, and a rank in the second run.
	b.on(pods{nodes: "n[1-2]", container: "resources: {limits: {memory: 200Mi}}"})
	const fill = `'[[ $MUSTER_NODE == n1 ]] || { echo 1000 >/proc/$(</.muster/worker)/oom_score_adj; head -c 400M /dev/zero >/dev/shm/filler; tail /dev/zero; }'`
	b.run(spec{perNode: 1, run: patientTimeouts, more: stages("{name: fill, kind: command, command: " + fill + "}")}).
		exits(1).unitsAre(0, "n1 passed, n2 failed").says("OOMKilled")

	running := b.startSoak("n[1-2]", "memory: 200Mi", patientTimeouts)
	const exhaust = `for rank in $(grep -lsxz rank /proc/[0-9]*/cmdline); do echo 1000 >"${rank%/*}/oom_score_adj"; done; tail /dev/zero || true`
	b.Kubectl(b, "exec", "--namespace=muster", b.podOnN2(), "--", "bash", "-c", exhaust)
	// A soak goes on after a rank has died.
	testbed.Eventually(b, "the rank's death", func() bool {
		time.Sleep(300 * time.Millisecond)
		run, _ := running.archived()
		return run.Cases[0].Failure != nil
	})
	testbed.Must(b, running.cmd.Process.Signal(os.Interrupt))
	o := running.finish().says("killed the process for lack of memory")
	o.blames(o.Cases[0].Failure, "n2", 1, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
}

func aCrashedWorkerIsItsNodesFault(b *podBed) {
	running := b.startSoak("n[1-2]", "", patientTimeouts)
	b.Kubectl(b, "exec", "--namespace=muster", b.podOnN2(), "--", "bash", "-c", "kill -KILL $(</.muster/worker)")
	o := running.finish().exits(1).says("exit status 137")
	o.expect(slices.Equal(o.atFault(), []string{"n2"}) && o.Cleanup.Status == schemas.Passed, "got %v and %s", o.atFault(), asJSON(o.Cleanup))
	b.leavesNothing()
}

func anInterruptLeavesNothing(b *podBed) {
	running := b.startSoak("n[1-2]", "", patientTimeouts)
	testbed.Must(b, running.cmd.Process.Signal(os.Interrupt))
	running.finish().exits(130).blamesNobody()
	if jobs := b.Kubectl(b, b.own("get", "jobs", "--output=name")...); jobs != "" {
		b.Errorf("these are left:\n%s", jobs)
	}
	b.awaitNothingLeft()
}

func aStoppedKubeletIsItsNodesFault(b *podBed) {
	running := b.startSoak("n[1-2]", "", patientTimeouts)
	b.StopKubelet(b, 1)
	o := running.finish().exits(1).says("kubelet or container runtime has stopped")
	o.blames(o.Cases[0].Failure, "n2", -1, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
	o.expect(o.Cleanup.Status == schemas.Failed && slices.Equal(o.Cleanup.Nodes, []string{"n2"}), "got %s", asJSON(o.Cleanup))
	if *slow {
		b.on(pods{nodes: "n[1-2]", settings: "pending_timeout: 10s"}).run(spec{perNode: 1}).exits(3).says("kubelet has not taken it up")
	}
	const workers = "grep -lsxF muster /proc/[0-9]*/comm || true"
	testbed.Eventually(b, "the worker on the node without a kubelet to end", func() bool { return b.InsideNode(b, 1, workers) == "" })
}

func aLostAPIServerBlamesNoNode(b *podBed, signal syscall.Signal) {
	running := b.startSoak("n[3-4]", "", "")
	b.SignalAPIServer(b, signal)
	o := running.finish().exits(130).says("lost the Kubernetes API server", "no node is to blame").blamesNobody()
	o.expect(o.Cleanup.Status == schemas.NotChecked, "got %s", asJSON(o.Cleanup))
}

func refusalsComeBeforeAnyPod(b *podBed) {
	quick := spec{perNode: 1}
	b.on(pods{nodes: "n[1-2]", spec: "hostNetwerk: true"}).run(quick).exits(3).says("dry run", `unknown field "spec.hostNetwerk"`)
	b.on(pods{nodes: "n[1-2]", settings: "namespace: default"}).run(quick).exits(3).says("lacks these permissions in the namespace default: create jobs")
	b.leavesNothing()

	validate := func(p pods, flags ...string) *outcome {
		return b.on(p).muster(slices.Concat([]string{"plan", b.config(quick)}, b.cluster, flags)...)
	}
	validate(pods{settings: "node_selector: rack=r2"}).exits(0).says("n[3-4]")
	validate(pods{settings: "node_selector: rack"}, "--hosts", "n[2-3]").exits(0).says("n[2-3]")
	validate(pods{settings: "node_selector: rack=r9"}).exits(2).says("no Kubernetes node matches")
	validate(pods{settings: "gpu_resource: nvidia.com/gpu"}).exits(2).says("no Kubernetes node has the resource nvidia.com/gpu")
	validate(pods{nodes: "n[1-2,9]", settings: "rack_label: rack"}).exits(2).says("has no node n9")
}

func everyCommandReachesThePods(b *podBed) {
	b.on(pods{nodes: "n[1-4]"})
	b.audit("expect: {os: Debian}").exits(3).says("a container sees only the system of its image")
	b.diagnose(spec{ranks: 4, perNode: 1, run: patientTimeouts, more: untimed}).exits(0)
	b.prepareRun("fabric", b.config(spec{perNode: 1, run: patientTimeouts})).start().finish().exits(3).says("no node has an active RDMA port")
	b.on(pods{nodes: "n1"}).burnOnStandIn(schemas.RCCL, "tests: [memory_patterns]", "").exits(0)
}

func anotherImageUnderOneName(b *podBed) {
	other := testbed.BuildImage(b, b.dir, testbed.ImageSpec{
		Name: "pushed", Command: []string{"bash"}, Programs: testbed.NodePrograms(), Files: map[string]string{"etc/release": "2"},
	})
	for node := range 3 {
		b.InsideNode(b, node, "ctr --namespace k8s.io images tag "+b.Image.Reference+" "+other.Reference)
	}
	first := b.on(pods{nodes: "n[1-3]", settings: "image: " + other.Reference}).run(spec{ranks: 3, perNode: 1, run: patientTimeouts}).exits(0)

	b.InsideNode(b, 2, "ctr --namespace k8s.io images import "+other.Archive)
	o := b.run(spec{ranks: 3, perNode: 1, run: patientTimeouts}).exits(3).says(other.ID)
	o.check(schemas.CheckImage, schemas.Failed, "n3")

	o = b.run(spec{ranks: 3, perNode: 1, run: patientTimeouts, checks: "ignore: [image]"}, "--resume", first.runDir).exits(0)
	o.expect(len(o.Stages[0].Attempts) == 1, "the result from the other image carried over")
}

func aRestrictedNamespaceAndFewerPermissions(b *podBed) {
	// Of the documented RBAC, this keeps only the rules that it does not call optional.
	b.muster("init", "kubernetes", "site").exits(0)
	rbac, _, _ := strings.Cut(testbed.Read(b, b.path("site/rbac.yaml")), "---\n# Optional")
	rbac = strings.NewReplacer("muster", "strict", "enforce: privileged", "enforce: restricted", "resources: [events]", "resources: [nothing]").Replace(rbac)
	b.Kubectl(b, "apply", "--filename="+b.write("rbac.yaml", rbac))
	b.Await(b, "serviceaccount/default", "get", "serviceaccount", "default", "--namespace=strict", "--output=name")
	b.env = append(b.env, "KUBECONFIG="+b.KubeconfigOf(b, "strict", "strict"))
	use := func(settings string) {
		text := fmt.Sprintf("cluster: {kubernetes: {image: %s, namespace: strict, %s}}", b.Image.Reference, settings)
		b.cluster = []string{"--cluster", b.write("cluster.yaml", text), "--hosts", "n[1-2]", "--allow-shared-nodes"}
	}
	quick := spec{perNode: 1, run: patientTimeouts}

	use("pod_template: site/pod.yaml")
	b.run(quick).exits(3).says("violates PodSecurity", "IPC_LOCK")
	use("gpu_resource: amd.com/gpu")
	b.audit("").exits(3).says("set cluster.kubernetes.gpus_per_node")

	b.write("strict.yaml", `spec:
  securityContext: {runAsNonRoot: true, runAsUser: 1234, seccompProfile: {type: RuntimeDefault}}
  containers:
  - securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
`)
	use("pod_template: strict.yaml")
	quick.script = "export GREETING=hello"
	b.run(quick).exits(0)
}
