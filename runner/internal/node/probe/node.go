// Package probe reads what a node shows of its state to any user.
package probe

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"muster/schemas"
)

// Node is a node's state before a run.
type Node struct {
	Machine schemas.Machine
	NICs    []schemas.NIC
	// WithheldNICs are the ports that a container sees in sysfs, but was not given. They are not in NICs.
	WithheldNICs []schemas.NIC `json:",omitempty"`
	GIDs         GIDTables
	PCI          PCIPaths
	Parts        Parts
	// AvailableBytes is the host memory that can be had without swapping or passing a cgroup's limit; 0 if unknown.
	AvailableBytes schemas.Size
	Firewall       Firewall
}

// Firewall is what the services tell of themselves. The packet filter's own rules are not read.
type Firewall struct {
	Known bool
	// Active names the firewall services that are on.
	Active []string
}

// Look reads the node whose root directory is given.
func Look(root fs.FS) Node {
	var system unix.Utsname
	_ = unix.Uname(&system) // cannot fail
	memory := readText(root, "proc/meminfo")
	nics := ReadNICs(root)
	return Node{
		Machine: schemas.Machine{
			Hostname: unix.ByteSliceToString(system.Nodename[:]), Arch: unix.ByteSliceToString(system.Machine[:]),
			Kernel: unix.ByteSliceToString(system.Release[:]), BootID: readText(root, "proc/sys/kernel/random/boot_id"),
			CPUs: runtime.NumCPU(), MemoryBytes: memoryField(memory, "MemTotal"),
		},
		NICs:           nics,
		GIDs:           ReadGIDs(root, nics),
		Parts:          readParts(root),
		PCI:            ReadPCIPaths(root),
		AvailableBytes: withinCgroups(root, memoryField(memory, "MemAvailable")),
		Firewall:       readFirewall(root),
	}
}

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, path string) string {
	text, _ := fs.ReadFile(root, path)
	return string(bytes.TrimSpace(text))
}

func memoryField(meminfo, name string) schemas.Size {
	_, rest, _ := strings.Cut(meminfo, name+":")
	number, _, _ := strings.Cut(rest, "kB")
	kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return schemas.Size(kibibytes << 10)
}

func ufwEnabled(conf string) bool {
	for line := range strings.Lines(strings.ToLower(conf)) {
		if strings.HasPrefix(strings.ReplaceAll(line, `"`, ""), "enabled=yes") {
			return true
		}
	}
	return false
}

func readFirewall(root fs.FS) Firewall {
	// systemd keeps a link here for each active unit. ufw's unit is active even when ufw is off.
	units, err := fs.ReadDir(root, "run/systemd/units")
	firewall := Firewall{Known: err == nil}
	for _, unit := range units {
		if unit.Name() == "invocation:firewalld.service" {
			firewall.Active = append(firewall.Active, "firewalld")
		}
	}
	if ufwEnabled(readText(root, "etc/ufw/ufw.conf")) {
		firewall.Known = true
		firewall.Active = append(firewall.Active, "ufw")
	}
	return firewall
}

// Unlimited is Linux's value for a limit that is not set. The runner's own system may use another.
const Unlimited = math.MaxUint64

// Limits are the limits that bind a process.
type Limits struct{ LockedBytes, OpenFiles uint64 }

// RaiseLimits raises the limits that the libraries run into as far as is allowed.
func RaiseLimits() Limits {
	raise := func(resource int) uint64 {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit) // cannot fail
		if unix.Setrlimit(resource, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) != nil {
			return limit.Cur
		}
		return limit.Max
	}
	limits := Limits{LockedBytes: raise(unix.RLIMIT_MEMLOCK), OpenFiles: raise(unix.RLIMIT_NOFILE)}
	if mayLockAnyAmount(os.DirFS("/")) {
		limits.LockedBytes = Unlimited
	}
	return limits
}

// mayLockAnyAmount reports whether the process has CAP_IPC_LOCK, which lifts the limit on locked memory.
// The kernel honours it only in the first user namespace, so root in a rootless container stays bound.
func mayLockAnyAmount(root fs.FS) bool {
	const capIPCLock = 14
	_, rest, _ := strings.Cut(readText(root, "proc/self/status"), "CapEff:")
	field, _, _ := strings.Cut(rest, "\n")
	capabilities, _ := strconv.ParseUint(strings.TrimSpace(field), 16, 64)
	// The map is missing if the kernel has no user namespaces.
	users := strings.Join(strings.Fields(readText(root, "proc/self/uid_map")), " ")
	return capabilities&(1<<capIPCLock) != 0 && (users == "" || users == "0 0 4294967295")
}
