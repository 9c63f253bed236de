//go:build kubernetes

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

// A kubeSite is a Kubernetes cluster to which the administrator has applied the RBAC that `muster init kubernetes` writes.
type kubeSite struct {
	*testbed.Kubernetes
	// kubeconfig has those permissions, and no others.
	kubeconfig string
}

func newKubeSite(t testing.TB, nodes int) kubeSite {
	k := testbed.NewKubernetes(t, nodes)
	b := newBed(t)
	b.muster("init", "kubernetes").exits(0)
	k.Kubectl(t, "apply", "--filename="+b.path("rbac.yaml"))
	k.Await(t, "serviceaccount/default", "get", "serviceaccount", "default", "--namespace=muster", "--output=name")
	return kubeSite{k, k.KubeconfigOf(t, "muster", "muster")}
}

// A podBed runs muster against a cluster. Its pods have a label of their own, so that several tests can share the cluster.
type podBed struct {
	*bed
	kubeSite
	label string
}

func (s kubeSite) bed(t testing.TB) *podBed {
	b := newBed(t)
	b.wrapper = s.InHub(t)
	b.env = append(b.env, "PATH="+s.Path, "KUBECONFIG="+s.kubeconfig)
	return &podBed{bed: b, kubeSite: s, label: strings.ToLower(rand.Text()[:8])}
}

// pods describes a cluster file. Its texts are the insides of YAML flow mappings.
type pods struct {
	// nodes is a list such as "n[1-2]". If it is empty, the file lists none.
	nodes string
	// settings overrides keys under `kubernetes`. spec and container are parts of the pod template.
	settings, spec, container string
}

func (b *podBed) on(p pods) *podBed {
	// The tests' directories are mounted under their own names, for the stand-in libraries and their files.
	template := b.write("pod.yaml", fmt.Sprintf(`metadata: {labels: {test: %q}}
spec:
  <<: {%s}
  volumes: [{name: own, hostPath: {path: %[4]q}}, {name: build, hostPath: {path: %[5]q}}]
  containers:
  - <<: {%[3]s}
    volumeMounts: [{name: own, mountPath: %[4]q}, {name: build, mountPath: %[5]q}]
`, b.label, p.spec, p.container, b.dir, buildDir))
	text := fmt.Sprintf("cluster:\n  allow_shared_nodes: true\n  kubernetes: {<<: {image: %s, namespace: muster, pod_template: %q}, %s}\n",
		b.Image.Reference, template, p.settings)
	if p.nodes != "" {
		text += fmt.Sprintf("  nodes: [%q]\n", p.nodes)
	}
	b.cluster = []string{"--cluster", b.write("cluster.yaml", text)}
	return b
}

// own returns the arguments of a kubectl command for this test's objects.
func (b *podBed) own(args ...string) []string {
	return append(args, "--namespace=muster", "--selector=test="+b.label)
}

func (b *podBed) podOnN2() string {
	return b.Kubectl(b, b.own("get", "pods", "--field-selector=spec.nodeName=n2", "--output=jsonpath={.items[0].metadata.name}")...)
}

// leavesNothing wants the Jobs and pods to be gone at once.
func (b *podBed) leavesNothing() {
	b.Helper()
	if left := b.Kubectl(b, b.own("get", "jobs,pods", "--output=name")...); left != "" {
		b.Fatalf("these are left:\n%s", left)
	}
}

func (b *podBed) awaitNothingLeft() {
	b.Helper()
	b.Await(b, "", b.own("get", "jobs,pods", "--output=name")...)
}

// BenchmarkPodMemory prints the memory of the runner and its kubectls, with few and with many pods on four nodes.
func BenchmarkPodMemory(b *testing.B) {
	s := newKubeSite(b, 4)
	const few, many = 4, 32
	kibibytes := map[int]int{}
	for _, count := range []int{few, many} {
		bed := s.bed(b).on(pods{})
		var nodes []string
		for i := range count {
			nodes = append(nodes, fmt.Sprintf("{name: pod%d, host: n%d}", i, i%4+1))
		}
		bed.write("cluster.yaml", testbed.Read(b, bed.path("cluster.yaml"))+"  nodes: ["+strings.Join(nodes, ", ")+"]\n")
		hold := fmt.Sprintf("{name: hold, kind: command, command: 'touch %s; sleep 10'}", bed.path("reached"))
		running := bed.start(spec{ranks: count, perNode: 1, run: patientTimeouts, more: stages("{name: all}", hold)})
		bed.awaitFault()
		for pid := range testbed.Processes(bed.tag) {
			// Pss gives each process its share of the pages that all kubectls have in common.
			memory, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
			_, rest, _ := strings.Cut(string(memory), "\nPss:")
			var share int
			_, _ = fmt.Sscan(rest, &share) // A short call of kubectl may have ended meanwhile.
			kibibytes[count] += share
		}
		running.finish().exits(0)
		fmt.Printf("%d pods: %d MiB\n", count, kibibytes[count]>>10)
	}
	b.ReportMetric(float64(kibibytes[many]-kibibytes[few])/(many-few)/1024, "MiB/pod")
}
