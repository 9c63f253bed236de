package testbed

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

// The faults in this file return once the guest's kernel shows them. Those that last are undone when the test ends.

// PortDir is where sysfs describes a rail's RDMA port.
func PortDir(rail int) string { return fmt.Sprintf("/sys/class/infiniband/rxe%d/ports/1", rail) }

func (g *Guest) setLink(t testing.TB, rail int, link, state string) {
	t.Helper()
	g.Monitor(t, fmt.Sprintf("set_link nic%d %s", rail, link))
	g.Await(t, "[[ $(<%s/state) == *%s ]]", PortDir(rail), state)
}

// PullCable takes a rail's link down at this guest. The other guest's port stays up, as behind a switch.
func (g *Guest) PullCable(t testing.TB, rail int) {
	t.Cleanup(func() { g.setLink(t, rail, "on", "ACTIVE") })
	g.setLink(t, rail, "off", "DOWN")
}

// Flap takes a rail's link down, and up again.
func (g *Guest) Flap(t testing.TB, rail int) {
	g.setLink(t, rail, "off", "DOWN")
	g.setLink(t, rail, "on", "ACTIVE")
}

// change runs a script now, and another when the test ends.
func (g *Guest) change(t testing.TB, do, undo string) {
	t.Helper()
	g.Run(t, "%s", do)
	t.Cleanup(func() { g.Run(t, "%s", undo) })
}

// SetMTU sets a rail's Ethernet MTU. With 1500, RoCE has 1024 instead of 4096.
func (g *Guest) SetMTU(t testing.TB, rail, bytes int) {
	const command = "ip link set rail%d mtu %d"
	g.change(t, fmt.Sprintf(command, rail, bytes), fmt.Sprintf(command, rail, railMTU))
}

// RemoveGID takes away a rail's IPv4 address, and with it GID 1. The link-local GID 0 stays.
func (g *Guest) RemoveGID(t testing.TB, rail int) {
	const hasGID = "[[ $(<%s/gids/1) == *:ffff:* ]]"
	g.Run(t, "ip address delete %s/24 dev rail%d", g.Address(rail), rail)
	t.Cleanup(func() {
		g.Run(t, "ip address add %s/24 dev rail%d", g.Address(rail), rail)
		g.Await(t, hasGID, PortDir(rail))
	})
	g.Await(t, "! "+hasGID, PortDir(rail))
}

// SetSpeed makes a rail's port report a rate, as after a bad negotiation. Its traffic is no slower.
func (g *Guest) SetSpeed(t testing.TB, rail, mbps int) {
	const command = "ethtool --change rail%d speed %d duplex full"
	g.change(t, fmt.Sprintf(command, rail, mbps), fmt.Sprintf(command, rail, railMbps))
}

// Throttle limits what the guest sends on a rail. Its port reports the same rate as before.
func (g *Guest) Throttle(t testing.TB, rail, mbps int) {
	g.netem(t, rail, fmt.Sprintf("rate %dmbit", mbps))
}

// LosePackets drops a percentage of what the guest sends on a rail. rxe takes a retry count of 7 as "for ever", so a
// transfer fails only with a lower one, such as NCCL_IB_RETRY_CNT=2.
func (g *Guest) LosePackets(t testing.TB, rail, percent int) {
	g.netem(t, rail, fmt.Sprintf("loss %d%%", percent))
}

func (g *Guest) netem(t testing.TB, rail int, options string) {
	g.change(t, fmt.Sprintf("tc qdisc add dev rail%d root netem %s", rail, options), fmt.Sprintf("tc qdisc delete dev rail%d root", rail))
}

// logging causes something, and waits until the kernel has logged a text.
func (g *Guest) logging(t testing.TB, text string, cause func()) {
	t.Helper()
	marker := "test marker " + rand.Text()
	g.Run(t, "echo '<7>%s' >/dev/kmsg", marker)
	cause()
	g.Await(t, "[[ $(/busybox dmesg) == *%q*%q* ]]", marker, text)
}

// KillForMemory has the kernel kill a process of no importance, because its cgroup is out of memory.
func (g *Guest) KillForMemory(t testing.TB) {
	g.logging(t, "Killed process", func() {
		g.Run(t, `cd /sys/fs/cgroup
			echo +memory >cgroup.subtree_control
			/busybox mkdir -p small
			echo 8M >small/memory.max
			! (echo $BASHPID >small/cgroup.procs; exec /busybox dd if=/dev/zero of=/dev/null bs=64M count=1)`)
	})
}

// UncorrectablePCIeError has a rail's NIC report a poisoned packet through AER. That is not fatal, so the NIC works on.
func (g *Guest) UncorrectablePCIeError(t testing.TB, rail int) {
	const poisonedTLP = 0x1000
	g.logging(t, "device recovery", func() { g.injectAER(t, rail, poisonedTLP, 0) })
}

// CorrectablePCIeError has a rail's NIC report a bad packet through AER.
func (g *Guest) CorrectablePCIeError(t testing.TB, rail int) {
	const badTLP = 0x40
	g.logging(t, "BadTLP", func() { g.injectAER(t, rail, 0, badTLP) })
}

// injectAER uses the kernel's injector. QEMU's correctable errors never reach the kernel, and once the kernel's injector
// has been used on a port, it hides QEMU's other errors too.
func (g *Guest) injectAER(t testing.TB, rail int, uncorrectable, correctable uint32) {
	var request [32]byte // This is the kernel's struct aer_error_inj.
	request[0] = byte(railBus(rail))
	binary.LittleEndian.PutUint32(request[4:], uncorrectable)
	binary.LittleEndian.PutUint32(request[8:], correctable)
	var escaped strings.Builder
	for _, b := range request {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	g.Run(t, "printf '%s' >/dev/aer_inject", &escaped)
}

// PoisonPage has the kernel handle an uncorrectable error in a page of a process of no importance. The page is lost for good.
func (g *Guest) PoisonPage(t testing.TB) {
	// Perl is part of every Debian. 9 and 28 are mmap and madvise, and 100 is MADV_HWPOISON.
	const script = `$page = syscall(9, 0, 4096, 3, 0x8022, -1, 0); syscall(28, $page, 4096, 100); unpack("P1", pack("Q", $page))`
	g.logging(t, "Memory failure", func() { g.Run(t, "! perl -e '%s'", script) })
}
