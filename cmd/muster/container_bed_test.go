//go:build containers

package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var realRuntimes = []schemas.ContainerRuntime{schemas.Docker, schemas.Podman, schemas.Apptainer}

// A containerSite is two nodes whose runtimes have an image. Several beds use it at once.
type containerSite struct {
	*testbed.ContainerNodes
	image testbed.Image
	// sif is the image as a file of Apptainer's.
	sif string
}

// imageMark is a file that only the image has.
const imageMark = "/etc/in-the-image"

func newContainerSite(t *testing.T, network *testbed.Network) containerSite {
	s := containerSite{ContainerNodes: testbed.NewContainerNodes(t, network)}
	s.image = testbed.BuildImage(t, s.Dir, testbed.ImageSpec{
		Name: "node", Command: []string{"bash"}, Programs: testbed.NodePrograms("setsid"), Files: map[string]string{imageMark: "yes"},
	})
	for node := range s.Hosts {
		s.Ask(t, node, "docker", "load", "--input", s.image.Archive)
		s.Ask(t, node, "podman", "load", "--input", s.image.Archive)
	}
	s.sif = s.Dir + "/node.sif"
	s.Ask(t, 0, "apptainer", "build", "--mksquashfs-args", "-no-compression", s.sif, s.image.Root)
	return s
}

// A containerBed is a bed whose runs use one runtime.
type containerBed struct {
	*bed
	site    containerSite
	runtime schemas.ContainerRuntime
	// name begins the names of its containers.
	name string
	// nodeKeys is the part of the cluster file that names the nodes.
	nodeKeys string
}

func (s containerSite) newBed(b *bed, runtime schemas.ContainerRuntime) *containerBed {
	return &containerBed{bed: b, site: s, runtime: runtime, name: "test" + strings.ToLower(rand.Text()[:8])}
}

// overSSH gives the runs both nodes.
func (s containerSite) overSSH(t *testing.T, runtime schemas.ContainerRuntime) *containerBed {
	b := s.newBed(newBed(t), runtime)
	b.sshd = testbed.NewSSHD(t, b.tag)
	s.Serve(t, b.sshd)
	b.wrapper = s.InHub(t)
	b.nodeKeys = fmt.Sprintf("ssh: {port: %d, key_file: %q, known_hosts: %q}, nodes: [{name: n1, host: %s}, {name: n2, host: %s}], allow_shared_nodes: true,",
		b.sshd.Port, b.sshd.KeyFile, b.sshd.KnownHosts, s.Hosts[0], s.Hosts[1])
	return b.with("")
}

// onNode starts the runner on the first node, with a cluster file that has no nodes.
func (s containerSite) onNode(t *testing.T, runtime schemas.ContainerRuntime) *containerBed {
	b := s.newBed(newBed(t), runtime)
	b.wrapper = s.On(t, 0)
	b.env = append(b.env, "PATH=/usr/local/bin:/usr/bin:/usr/sbin")
	return b.with("")
}

// with writes the cluster file. The keys override those of its container.
func (b *containerBed) with(keys string, flags ...string) *containerBed {
	flags = append(flags, "--env", b.tag)
	defaults := fmt.Sprintf("image: %s, name: %s", b.site.image.Reference, b.name)
	if b.runtime == schemas.Apptainer {
		// Otherwise Apptainer asks root for every capability, which a test machine may withhold.
		flags = append(flags, "--userns")
		// It would show the real home of the user who runs the tests.
		flags = append(flags, "--home", b.dir)
		defaults = "image: " + b.site.sif
	}
	text := fmt.Sprintf("cluster: {%s container: {<<: {runtime: %s, flags: %s, %s}, %s}}", b.nodeKeys, b.runtime, asJSON(flags), defaults, keys)
	b.cluster = []string{"--cluster", b.write("cluster.yaml", text)}
	return b
}

// containers lists those of the bed that the nodes have, whether running or not.
func (b *containerBed) containers() (names []string) {
	if !b.runtime.IsEngine() {
		return nil
	}
	for node := range b.site.Hosts {
		listing := b.site.Ask(b, node, string(b.runtime), "ps", "--all", "--format", "{{.Names}}", "--filter", "name="+b.name)
		names = append(names, strings.Fields(listing)...)
	}
	return names
}

// leavesNothing wants the containers to be gone when the runner has ended, and the processes soon after.
func (b *containerBed) leavesNothing(p *process) *outcome {
	b.Helper()
	o := p.wait()
	left := b.containers()
	o.expect(left == nil, "containers are left: %v", left)
	b.awaitNothingLeft()
	return o
}

func (b *containerBed) awaitNothingLeft() {
	b.Helper()
	testbed.Eventually(b, "the processes and containers to go", func() bool { return len(testbed.Processes(b.tag)) == 0 && b.containers() == nil })
}

// soaking is a bed's, and also sees that there is something to clean up.
func (b *containerBed) soaking(timeouts string) *process {
	p := b.bed.soaking(timeouts)
	if found := b.containers(); b.runtime.IsEngine() && len(found) != 2 || len(b.processes("sleep 600")) != 4 {
		b.Fatalf("the run has the containers %v and the processes %v", found, testbed.Processes(b.tag))
	}
	return p
}

// processes returns the bed's processes whose command line starts with a text.
func (b *containerBed) processes(command string) (pids []int) {
	for pid, line := range testbed.Processes(b.tag) {
		if strings.HasPrefix(line, command) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// onSecondNode finds one of them by the address of its node.
func (b *containerBed) onSecondNode(command string) int {
	pids := b.processes(command)
	found := slices.IndexFunc(pids, func(pid int) bool {
		addresses, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/fib_trie", pid))
		return strings.Contains(string(addresses), " "+b.site.Hosts[1]+"\n")
	})
	if found < 0 {
		b.Fatalf("n2 has no %s", command)
	}
	return pids[found]
}

func (b *containerBed) signal(pid int, signal syscall.Signal) {
	testbed.Must(b, syscall.Kill(pid, signal))
}

// reportsFromInside is an env script that puts what it sees into the record.
const reportsFromInside = `export NCCL_MARK=$(cat ` + imageMark + `) NCCL_WORKER=$PPID NCCL_CAPABILITIES=$(grep CapEff /proc/self/status | cut -f2)
export NCCL_DEVICES=$(for device in /dev/kfd /dev/dri/renderD128 /dev/infiniband/uverbs0; do : <>$device && [[ -c $device ]] && echo -n +; done)
export NCCL_SHM=$(cat /dev/shm/of-the-node) NCCL_MOUNTED=$(cat "/mnt/it's here/file"; touch "/mnt/it's here/new" 2>/dev/null && echo written)
sleep 600 &`
