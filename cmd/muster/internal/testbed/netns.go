package testbed

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
)

// A Network is nodes in network namespaces of their own, on a bridge in a hub
// namespace, which is the only place that reaches them.
type Network struct {
	// Hosts are the nodes' addresses.
	Hosts []string
	hub   string
	nodes []string
}

// NewNamespaces makes a network on which nothing runs yet. The hub is at 10.77.0.254.
func NewNamespaces(t testing.TB, nodes int) *Network {
	NeedRoot(t)
	prefix := "muster-test-" + rand.Text()[:8]
	add := func(name string) string {
		Command(t, "ip", "netns", "add", prefix+name)
		t.Cleanup(func() { Command(t, "ip", "netns", "delete", prefix+name) })
		Command(t, "ip", "-n", prefix+name, "link", "set", "lo", "up")
		return prefix + name
	}
	n := &Network{hub: add("-hub")}
	Command(t, "ip", "-n", n.hub, "link", "add", "bridge0", "up", "address", "02:00:00:00:00:fe", "type", "bridge")
	Command(t, "ip", "-n", n.hub, "address", "add", "10.77.0.254/24", "dev", "bridge0")

	for i := range nodes {
		node, host := add(fmt.Sprint("-", i)), fmt.Sprint("10.77.0.", i+1)
		Command(t, "ip", "-n", n.hub, "link", "add", port(i), "up", "master", "bridge0", "type", "veth", "peer", "name", "eth0", "netns", node)
		Command(t, "ip", "-n", node, "address", "add", host+"/24", "dev", "eth0")
		Command(t, "ip", "-n", node, "link", "set", "eth0", "up")
		n.Hosts, n.nodes = append(n.Hosts, host), append(n.nodes, node)
	}
	return n
}

// NewNetwork starts the server in each of several new namespaces, with a hostname and a /dev/shm of its own.
func NewNetwork(t testing.TB, s *SSHD, nodes int) *Network {
	n := NewNamespaces(t, nodes)
	s.Port = 2222
	s.Trust(t, s.Port)
	for i, host := range n.Hosts {
		own := fmt.Sprintf(`echo node%d >/proc/sys/kernel/hostname; mount -t tmpfs none /dev/shm; exec "$@"`, i)
		if !s.serve(t, append(n.InNode(t, i), "unshare", "--uts", "sh", "-ec", own, "sh"), []string{host}) {
			t.Fatalf("sshd does not start:\n%s", Read(t, s.Log))
		}
	}
	return n
}

func port(node int) string { return fmt.Sprint("port", node) }

// InHub is the start of a command line that runs in the hub.
func (n *Network) InHub(t testing.TB) []string {
	return []string{Program(t, "ip"), "netns", "exec", n.hub}
}

// InNode is the start of a command line that runs in a node's namespace.
func (n *Network) InNode(t testing.TB, node int) []string {
	return []string{Program(t, "ip"), "netns", "exec", n.nodes[node]}
}

// Unplug takes a node off the bridge.
func (n *Network) Unplug(t testing.TB, node int) {
	Command(t, "ip", "-n", n.hub, "link", "set", port(node), "nomaster")
}

// Plug puts a node back on the bridge.
func (n *Network) Plug(t testing.TB, node int) {
	Command(t, "ip", "-n", n.hub, "link", "set", port(node), "master", "bridge0")
}

// Shape limits what each node receives to a rate such as "1gbit".
func (n *Network) Shape(t testing.TB, rate string) {
	for node := range n.Hosts {
		Command(t, "tc", "-n", n.hub, "qdisc", "add", "dev", port(node), "root", "tbf", "rate", rate, "burst", "256kb", "latency", "20ms")
	}
}

// Throttle gives what a node receives a rate in Mbit/s, and what it receives from
// some others rates of their own. It replaces the node's last throttle.
func (n *Network) Throttle(t testing.TB, node, rate int, from map[int]int) {
	tc := func(format string, args ...any) {
		Command(t, "tc", append([]string{"-n", n.hub}, strings.Fields(fmt.Sprintf(format, args...))...)...)
	}
	class := func(id, rate int) {
		tc("class add dev %s parent 1: classid 1:%d htb rate %dmbit burst 32k cburst 32k quantum 1514", port(node), id, rate)
	}
	tc("qdisc replace dev %s root handle 2: pfifo", port(node))
	tc("qdisc replace dev %s root handle 1: htb default 1", port(node))
	class(1, rate)
	for sender, rate := range from {
		class(2+sender, rate)
		tc("filter add dev %s parent 1: protocol ip u32 match ip src %s flowid 1:%d", port(node), n.Hosts[sender], 2+sender)
	}
}
