package testbed

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// Rails is how many cables join the guests. Rail 0 is the interface rail0 and the RDMA device rxe0, and so on.
	Rails    = 2
	railMbps = 100_000
	railMTU  = 9000

	// guestTimeout only keeps a broken test from hanging. Emulation on a busy machine is slow.
	guestTimeout = 5 * time.Minute
)

// A RoCE bed is two QEMU guests with a real kernel, joined by two rails of soft RoCE. The zero value is ready for
// [RoCE.Use]. The guests end with this process.
type RoCE struct {
	Guests []*Guest
	// KeyFile logs in as root, or as the user "tester", who has no privileges.
	KeyFile, KnownHosts string

	inUse         sync.Mutex
	tried, booted bool
}

// A Guest is one virtual machine.
type Guest struct {
	// Name is its hostname: n1 or n2.
	Name string
	// Port is its sshd's on 127.0.0.1.
	Port int

	number  int
	console string
	exited  chan struct{}
	monitor net.Conn
	replies *json.Decoder
	client  *ssh.Client
}

// Address is the guest's IPv4 address on a rail, which is GID 1 of that rail's device. Only the other guest reaches it.
func (g *Guest) Address(rail int) string { return fmt.Sprintf("10.7.%d.%d", rail, g.number) }

// Use gives a test the guests to itself until it ends. The first use boots them, and they are paused between uses.
//
// The guests see /usr and [ToolsDir] read-only, and dir writable, under the same paths. The bed's own files go in dir
// too, so it must outlast the tests, and the caller removes it.
func (r *RoCE) Use(t testing.TB, dir string) {
	r.inUse.Lock()
	t.Cleanup(r.inUse.Unlock)
	if !r.tried {
		r.tried = true
		r.boot(t, dir)
		r.booted = true
	}
	if !r.booted {
		Lacking(t, "the guests, which an earlier test could not boot")
	}
	for _, g := range r.Guests {
		g.request(t, "cont", nil)
		t.Cleanup(func() { g.request(t, "stop", nil) })
		g.refresh(t)
	}
}

// refresh sets the clock, which stands still during a pause. It also tells the guest the other one's hardware addresses,
// so that on a lossy rail it is always the transfer that fails, and not the lookup before it.
func (g *Guest) refresh(t testing.TB) {
	const otherGuest = "/busybox arp -i rail%[1]d -s 10.7.%[1]d.%[2]d 52:54:00:00:0%[2]d:0%[1]d\n"
	var script strings.Builder
	fmt.Fprintf(&script, "/busybox date -s @%d\n", time.Now().Unix())
	for rail := range Rails {
		fmt.Fprintf(&script, otherGuest, rail, 3-g.number)
	}
	g.Run(t, "%s", script.String())
}

func (r *RoCE) boot(t testing.TB, shared string) {
	for _, program := range []string{"qemu-system-x86_64", "sshd", "rdma", "tc", "ethtool", "ibv_devinfo", "ib_write_bw"} {
		Program(t, program)
	}
	dir := filepath.Join(shared, "roce")
	r.KeyFile = dir + "/user"
	userKey := NewKey(t, r.KeyFile)
	hostKey := NewKey(t, dir+"/host")
	r.KnownHosts = Write(t, dir+"/known_hosts", "")

	Must(t, os.MkdirAll(ToolsDir(t), 0o755))
	shares := []share{{path: "/usr"}, {path: ToolsDir(t)}, {path: shared, writable: true}}
	boot := buildImage(t, dir, shares, map[string]string{
		"etc/passwd": "root:*:0:0::/root:/bin/bash\ntester:*:1000:1000::/home/tester:/bin/bash\n" +
			"sshd:*:100:65534::/run/sshd:/bin/false\n",
		"etc/group":               "root:x:0:\ntester:x:1000:\nnogroup:x:65534:\n",
		"etc/hosts":               "127.0.0.1 localhost\n10.7.0.1 n1\n10.7.0.2 n2\n",
		"etc/ssh/host_key":        Read(t, dir+"/host"),
		"etc/ssh/authorized_keys": userKey + "\n",
		"etc/ssh/sshd_config": "HostKey /etc/ssh/host_key\nAuthorizedKeysFile /etc/ssh/authorized_keys\nStrictModes no\n" +
			"PasswordAuthentication no\nKbdInteractiveAuthentication no\nKexAlgorithms curve25519-sha256\n",
	})

	var cables [2][]*os.File
	for range Rails {
		for side, end := range socketPair(t, syscall.SOCK_DGRAM) {
			defer end.Close()
			cables[side] = append(cables[side], end)
		}
	}
	for side := range cables {
		name := fmt.Sprint("n", side+1)
		g := &Guest{Name: name, number: side + 1, console: filepath.Join(dir, name+".console")}
		g.startQEMU(t, boot, cables[side])
		r.Guests = append(r.Guests, g)
	}
	var known strings.Builder
	for _, g := range r.Guests {
		g.awaitBoot(t)
		g.logIn(t, r.KeyFile, hostKey)
		fmt.Fprintf(&known, "[127.0.0.1]:%d %s\n", g.Port, hostKey)
	}
	Write(t, r.KnownHosts, known.String())
	// A test that is killed cannot remove dir, so the large files go now.
	Must(t, os.Remove(boot.kernel))
	Must(t, os.Remove(boot.initramfs))
}

func (g *Guest) awaitBoot(t testing.TB) {
	g.request(t, "qmp_capabilities", nil)
	timeout := time.After(guestTimeout)
	for !strings.Contains(g.bootLog(), "guest ready") {
		select {
		case <-g.exited:
			t.Fatalf("%s ended while it booted:\n%s", g.Name, g.bootLog())
		case <-timeout:
			t.Fatalf("%s did not boot within %v:\n%s", g.Name, guestTimeout, g.bootLog())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (g *Guest) logIn(t testing.TB, keyFile, hostKey string) {
	forwards := g.Monitor(t, "info usernet")
	match := regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)`).FindStringSubmatch(forwards)
	if match == nil {
		t.Fatalf("QEMU forwards no port to %s:\n%s", g.Name, forwards)
	}
	g.Port, _ = strconv.Atoi(match[1])

	signer, err := ssh.ParsePrivateKey([]byte(Read(t, keyFile)))
	Must(t, err)
	known, _, _, _, err := ssh.ParseAuthorizedKey([]byte(hostKey))
	Must(t, err)
	config := &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.FixedHostKey(known)}
	g.client, err = ssh.Dial("tcp", "127.0.0.1:"+match[1], config)
	Must(t, err)
}

// Try runs a shell script as root, and returns all that it printed. It may be called from any goroutine.
func (g *Guest) Try(script string) (string, error) {
	timeout := time.AfterFunc(guestTimeout, func() { _ = g.client.Close() })
	defer timeout.Stop()
	session, err := g.client.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	printed, err := session.CombinedOutput("set -e\n" + script)
	return string(printed), err
}

// Run formats a shell script, which must succeed, and returns all that it printed.
func (g *Guest) Run(t testing.TB, format string, args ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	printed, err := g.Try(script)
	if err != nil {
		t.Fatalf("%s: %s: %v\n%s", g.Name, script, err, printed)
	}
	return printed
}

// Await returns once a shell command succeeds in the guest.
func (g *Guest) Await(t testing.TB, format string, args ...any) {
	t.Helper()
	g.Run(t, "until %s; do ((SECONDS < 60)); /busybox sleep 0.05; done", fmt.Sprintf(format, args...))
}
