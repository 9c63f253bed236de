package testbed

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Addresses is how many loopback addresses, from 127.0.0.1 on, a server listens on.
const Addresses = 5

// SSHD is a real OpenSSH server with throw-away keys.
type SSHD struct {
	Port int
	// Home is the home directory of its logins.
	Home string
	// KeyFile logs in, and KnownHosts knows the server by its Ed25519 key alone.
	KeyFile, KnownHosts string
	// HostKey and OtherHostKey are its Ed25519 and ECDSA keys, as in known_hosts.
	HostKey, OtherHostKey string
	Log                   string

	config string
}

// NewKey writes an Ed25519 key pair, and returns the public half.
func NewKey(t testing.TB, path string) string {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	Must(t, err)
	return writeKey(t, path, key)
}

func writeKey(t testing.TB, path string, key any) string {
	block, err := ssh.MarshalPrivateKey(key, "")
	Must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	Must(t, err)
	public := string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
	Write(t, path, string(pem.EncodeToMemory(block)))
	Write(t, path+".pub", public)
	return strings.TrimSpace(public)
}

// NewSSHD writes a server's files. Its logins get the setting in their
// environment, and options come before its own configuration, which they override.
func NewSSHD(t testing.TB, setting string, options ...string) *SSHD {
	needLoginShell(t)
	dir := t.TempDir()
	s := &SSHD{Home: filepath.Join(dir, "home"), KeyFile: filepath.Join(dir, "user"), KnownHosts: filepath.Join(dir, "known_hosts"), Log: filepath.Join(dir, "log")}
	Must(t, os.Mkdir(s.Home, 0o700))
	if os.Geteuid() == 0 {
		Must(t, os.MkdirAll("/run/sshd", 0o755))
	}
	NewKey(t, s.KeyFile)
	other, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	s.HostKey, s.OtherHostKey = NewKey(t, dir+"/host"), writeKey(t, dir+"/host2", other)
	s.config = Write(t, dir+"/sshd_config", strings.Join(append(options,
		"HostKey "+dir+"/host2", "HostKey "+dir+"/host", "AuthorizedKeysFile "+s.KeyFile+".pub",
		"PasswordAuthentication no", "KbdInteractiveAuthentication no", "UsePAM no", "StrictModes no", "PidFile none",
		"SetEnv HOME="+s.Home+" "+setting+quotedRaceSettings(), ""), "\n"))
	return s
}

// account is the line of the user database for the user who runs the tests.
var account = sync.OnceValue(func() string {
	entry, _ := exec.Command("getent", "passwd", fmt.Sprint(os.Geteuid())).Output()
	return strings.TrimSpace(string(entry))
})

// needLoginShell skips the test for a user such as nobody, for whom sshd runs no command.
func needLoginShell(t testing.TB) {
	entry := account()
	if entry == "" || strings.HasSuffix(entry, "/nologin") || strings.HasSuffix(entry, "/false") {
		Lacking(t, "a user with a login shell")
	}
}

func quotedRaceSettings() string {
	var quoted strings.Builder
	for _, setting := range RaceSettings() {
		fmt.Fprintf(&quoted, " %q", setting)
	}
	return quoted.String()
}

// Start listens on loopback. It has no SFTP subsystem.
func (s *SSHD) Start(t testing.TB) *SSHD {
	var addresses []string
	for i := range Addresses {
		addresses = append(addresses, fmt.Sprint("127.0.0.", i+1))
	}
	// Another test may take the port between its choice and sshd's start.
	for attempt := 0; ; attempt++ {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		s.Port = probe.Addr().(*net.TCPAddr).Port
		Must(t, probe.Close())
		if s.serve(t, nil, addresses) {
			break
		}
		if attempt == 5 {
			t.Fatalf("sshd does not start:\n%s", Read(t, s.Log))
		}
	}
	s.Trust(t, s.Port)
	return s
}

// Trust adds the server's key for any address with the given port.
func (s *SSHD) Trust(t testing.TB, port int) {
	known, _ := os.ReadFile(s.KnownHosts)
	Write(t, s.KnownHosts, fmt.Sprintf("%s[*]:%d %s\n", known, port, s.HostKey))
}

func (s *SSHD) serve(t testing.TB, wrapper, addresses []string) (listening bool) {
	Write(t, s.Log, "")
	line := append(wrapper, Program(t, "sshd"), "-D", "-E", s.Log, "-f", s.config, "-p", fmt.Sprint(s.Port))
	for _, address := range addresses {
		line = append(line, "-o", "ListenAddress="+address)
	}
	cmd := exec.Command(line[0], line[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	Eventually(t, "sshd", func() bool {
		log := Read(t, s.Log)
		listening = strings.Count(log, "Server listening") == len(addresses)
		return listening || strings.Contains(log, "failed")
	})
	return listening
}
