package testbed

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// railBus is the number of the PCI bus that a rail's NIC is on. Its root port is on the bus before.
func railBus(rail int) int { return 0x41 + 0x40*rail }

// socketPair needs no name in the file system, and so leaves none behind.
func socketPair(t testing.TB, kind int) [2]*os.File {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	Must(t, err)
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return [2]*os.File{os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket")}
}

// qemuArguments describes a machine with two NUMA nodes and an IOMMU. Each rail has a NUMA node, a host bridge, and a
// Gen4 x16 root port with ACS and AER. Descriptor 3 is the monitor, and those that follow are the cables.
func (g *Guest) qemuArguments(boot image) []string {
	// These spare the emulator work. Without norandmaps it would translate each library anew for each process, and
	// without tsc=reliable every reading of the clock would go to an emulated device.
	const forSpeed = "norandmaps tsc=reliable no_timer_check mitigations=off cryptomgr.notests init_on_alloc=0 transparent_hugepage=never"
	const commandLine = "console=ttyS0 panic=-1 intel_iommu=on iommu=pt " + forSpeed
	args := []string{
		"-kernel", boot.kernel, "-initrd", boot.initramfs,
		"-append", fmt.Sprintf("%s number=%d", commandLine, g.number),
		"-serial", "file:" + g.console,
	}
	add := func(format string, values ...any) {
		args = append(args, strings.Fields(fmt.Sprintf(format, values...))...)
	}
	// Emulation needs no privilege, and works inside another virtual machine. Without RDRAND, the guests
	// would have to wait for entropy. With a thread for each CPU, one would spin while a busy machine keeps the other waiting.
	add("-machine q35 -accel tcg,thread=single -cpu Westmere,+rdrand -smp 2,sockets=2 -m 2G -nodefaults -display none -no-reboot")
	add("-chardev socket,id=monitor,fd=3 -mon chardev=monitor,mode=control -device intel-iommu")
	// With restrict=on, a guest reaches nothing but the other guest.
	add("-netdev user,id=mgmt,restrict=on,hostfwd=tcp:127.0.0.1:0-:22")
	add("-device virtio-net-pci,netdev=mgmt,bus=pcie.0,romfile=,mac=52:54:00:00:0%d:ff", g.number)
	for i, s := range boot.shares {
		const options = "local,security_model=none,multidevs=remap,mount_tag=%s,readonly=%t,path=%s"
		args = append(args, "-virtfs", fmt.Sprintf(options, shareTag(i), !s.writable, s.path))
	}
	for rail := range Rails {
		add("-object memory-backend-ram,id=ram%[1]d,size=1G -numa node,nodeid=%[1]d,memdev=ram%[1]d,cpus=%[1]d", rail)
		add("-device pxb-pcie,id=bridge%[1]d,bus=pcie.0,numa_node=%[1]d,bus_nr=%d", rail, railBus(rail)-1)
		add("-device pcie-root-port,id=port%[1]d,bus=bridge%[1]d,chassis=%d,x-speed=16,x-width=16", rail, rail+1)
		add("-netdev socket,id=cable%d,fd=%d", rail, 4+rail)
		add("-device virtio-net-pci,id=nic%[1]d,netdev=cable%[1]d,bus=port%[1]d,aer=on,romfile=,"+
			"speed=%d,duplex=full,rx_queue_size=1024,mac=52:54:00:00:0%d:0%[1]d", rail, railMbps, g.number)
	}
	return args
}

// startQEMU returns at once. The kernel ends QEMU when this process ends, however that happens.
func (g *Guest) startQEMU(t testing.TB, boot image, cables []*os.File) {
	monitor := socketPair(t, syscall.SOCK_STREAM)
	defer monitor[0].Close()
	defer monitor[1].Close()
	log, err := os.Create(g.console + ".qemu")
	Must(t, err)
	defer log.Close()

	cmd := exec.Command(Program(t, "qemu-system-x86_64"), g.qemuArguments(boot)...)
	cmd.ExtraFiles = append([]*os.File{monitor[1]}, cables...)
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	g.exited = make(chan struct{})
	go func() {
		// The signal comes when the starting thread ends, so that thread has to stay.
		runtime.LockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait()
		close(g.exited)
	}()
	Must(t, <-started)

	g.monitor, err = net.FileConn(monitor[0])
	Must(t, err)
	g.replies = json.NewDecoder(g.monitor)
}

// request sends one command of QEMU's machine protocol, and returns its result.
func (g *Guest) request(t testing.TB, command string, arguments map[string]string) json.RawMessage {
	t.Helper()
	Must(t, g.monitor.SetDeadline(time.Now().Add(guestTimeout)))
	err := json.NewEncoder(g.monitor).Encode(struct {
		Execute   string            `json:"execute"`
		Arguments map[string]string `json:"arguments,omitempty"`
	}{command, arguments})
	// The greeting and events have neither a result nor an error.
	for err == nil {
		var reply struct{ Return, Error json.RawMessage }
		err = g.replies.Decode(&reply)
		if reply.Return != nil {
			return reply.Return
		}
		if reply.Error != nil {
			err = fmt.Errorf("%s", reply.Error)
		}
	}
	t.Fatalf("%s: QEMU's %s: %v\n%s", g.Name, command, err, g.bootLog())
	return nil
}

// Monitor gives QEMU's monitor a command, such as "info pci", and returns what it prints. A rail's NIC is nic0 or nic1.
func (g *Guest) Monitor(t testing.TB, command string) string {
	t.Helper()
	var printed string
	Must(t, json.Unmarshal(g.request(t, "human-monitor-command", map[string]string{"command-line": command}), &printed))
	return printed
}

// bootLog is the end of what the guest's console has printed, and all that QEMU itself has.
func (g *Guest) bootLog() string {
	console, _ := os.ReadFile(g.console)
	qemu, _ := os.ReadFile(g.console + ".qemu")
	const shownBytes = 4000
	return string(console[max(0, len(console)-shownBytes):]) + string(qemu)
}
