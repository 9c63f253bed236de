// Package probe reads what a node shows of its state to any user.
package probe

import (
	"bytes"
	"io/fs"
	"math"
	"regexp"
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
	PCI     PCIPaths
	// AvailableBytes is the host memory that can be had without swapping or passing a cgroup's limit; 0 if unknown.
	AvailableBytes schemas.Size
	Firewall       Firewall
}

// Firewall is what can be told without root, which the rules themselves need.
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
	return Node{
		Machine: schemas.Machine{
			Hostname: unix.ByteSliceToString(system.Nodename[:]), Arch: unix.ByteSliceToString(system.Machine[:]),
			Kernel: unix.ByteSliceToString(system.Release[:]), BootID: readText(root, "proc/sys/kernel/random/boot_id"),
			CPUs: runtime.NumCPU(), MemoryBytes: memoryField(memory, "MemTotal"),
		},
		NICs: readNICs(root), PCI: ReadPCIPaths(root), AvailableBytes: withinCgroups(root, memoryField(memory, "MemAvailable")), Firewall: readFirewall(root),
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

var ufwEnabled = regexp.MustCompile(`(?mi)^ENABLED="?yes`)

func readFirewall(root fs.FS) Firewall {
	// systemd keeps a link here for each active unit. ufw's unit is active even when ufw is off.
	units, err := fs.ReadDir(root, "run/systemd/units")
	firewall := Firewall{Known: err == nil}
	for _, unit := range units {
		if unit.Name() == "invocation:firewalld.service" {
			firewall.Active = append(firewall.Active, "firewalld")
		}
	}
	if ufwEnabled.MatchString(readText(root, "etc/ufw/ufw.conf")) {
		firewall.Known, firewall.Active = true, append(firewall.Active, "ufw")
	}
	return firewall
}

// Unlimited is the value of a limit that is not set on a node. A runner's own system may have another.
const Unlimited = math.MaxUint64

// Limits are a process's soft limits.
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
	return Limits{raise(unix.RLIMIT_MEMLOCK), raise(unix.RLIMIT_NOFILE)}
}
