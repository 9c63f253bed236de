package testbed

import (
	_ "embed" // For the nodes' first process.
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

//go:embed container_node.sh
var containerNodeScript string

// ContainerNodes are the nodes of a network, n1 and so on, each with a Docker daemon, Podman and Apptainer of its own.
// A node has its own processes, mounts and control groups, so the runtimes see nothing of this machine's.
type ContainerNodes struct {
	*Network
	// Dir has a directory for each node, named after it. Its docker.sock reaches the node's daemon from anywhere.
	Dir string
	// inits are the ids of the nodes' first processes.
	inits    []string
	lastPort atomic.Int32
}

// ContainerTools is where .ci/containers unpacks the runtimes.
func ContainerTools(t testing.TB) string {
	tools := ToolsDir(t) + "/containers"
	if _, err := os.Stat(tools + "/conda/bin/apptainer"); err != nil {
		Lacking(t, "the runtimes that .ci/containers unpacks in "+tools)
	}
	return tools
}

// NewContainerNodes returns once every node's daemon answers.
func NewContainerNodes(t testing.TB, network *Network) *ContainerNodes {
	if _, err := os.Stat("/sys/fs/cgroup/memory/tasks"); err != nil {
		t.Skip("this kernel cannot host the container bed, which nests its runtimes in cgroups v1")
	}
	tools := ContainerTools(t)
	dir, err := os.MkdirTemp("", "nodes") // a test's own is too long for the names of sockets
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c := &ContainerNodes{Network: network, Dir: dir}
	for node, cgroups := range makeCgroups(t, len(network.Hosts)) {
		c.boot(t, node, cgroups, tools)
	}
	for node := range network.Hosts {
		Eventually(t, "dockerd", func() bool { return strings.Contains(Read(t, c.log(node)), "API listen on /run/docker.sock") })
	}
	return c
}

func (c *ContainerNodes) log(node int) string { return filepath.Join(c.Dir, nodeName(node), "log") }

func (c *ContainerNodes) boot(t testing.TB, node int, cgroups []string, tools string) {
	name := nodeName(node)
	join := `for group in $0; do echo $$ >"$group/cgroup.procs"; done; exec "$@"`
	line := slices.Concat([]string{"-ec", join, strings.Join(cgroups, " ")}, c.InNode(t, node),
		[]string{"unshare", "--uts", "--ipc", "--cgroup", "--pid", "--kill-child", "--mount-proc"},
		[]string{"bash", "-c", containerNodeScript, "init", name, filepath.Join(c.Dir, name), tools})
	log, err := os.OpenFile(Write(t, c.log(node), ""), os.O_WRONLY, 0)
	Must(t, err)
	defer log.Close()
	cmd := exec.Command("bash", line...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			text := Read(t, log.Name())
			t.Logf("the end of the log of %s:\n%s", name, text[max(0, len(text)-2000):])
		}
	})
	var init string
	Eventually(t, "the first process of "+name, func() bool {
		init = strings.TrimSpace(Read(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", cmd.Process.Pid)))
		return init != ""
	})
	c.inits = append(c.inits, init)
}

// On is the start of a command line that runs on a node.
func (c *ContainerNodes) On(t testing.TB, node int) []string {
	join := `for group in /sys/fs/cgroup/*/; do echo $$ >"$group/cgroup.procs"; done; exec "$@"`
	return []string{Program(t, "nsenter"), "--all", "--target", c.inits[node], "--wdns=/", "sh", "-ec", join, "join"}
}

// Ask runs a command on a node, where it must succeed, and returns what it prints.
func (c *ContainerNodes) Ask(t testing.TB, node int, command ...string) string {
	t.Helper()
	line := append(c.On(t, node), command...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin", "HOME=" + filepath.Join(c.Dir, nodeName(node))}
	return strings.TrimSpace(string(output(t, cmd)))
}

// Serve starts an SSH server on every node, at a port that no other has.
func (c *ContainerNodes) Serve(t testing.TB, s *SSHD) {
	s.Port = 2222 + int(c.lastPort.Add(1))
	s.Trust(t, s.Port)
	for node, host := range c.Hosts {
		if !s.serve(t, c.On(t, node), []string{host}) {
			t.Fatalf("sshd does not start:\n%s", Read(t, s.Log))
		}
	}
}
