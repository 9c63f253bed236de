package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// login writes a cluster file of one node with only the given SSH settings.
func (b *bed) login(format string, args ...any) *bed {
	config := b.write("ssh_config", "IdentityFile none\n") // The keys of whoever runs the tests stay out of it.
	return b.clusterFile(fmt.Sprintf("config_file: %q, port: %d, ", config, b.sshd.Port)+fmt.Sprintf(format, args...), "127.0.0.1")
}

// usersConfig stands for ~/.ssh/config. ssh looks for that in the account's home, whatever HOME is.
func (b *bed) usersConfig(text string) {
	script := b.write("bin/ssh", fmt.Sprintf("#!/bin/sh\nexec %q -F %q \"$@\"\n", testbed.Program(b, "ssh"), b.write("users_config", text)))
	testbed.Must(b, os.Chmod(script, 0o700))
	b.env = append(b.env, "PATH="+b.path("bin")+":"+os.Getenv("PATH"))
}

func (b *bed) withKnownHosts(more string) *bed {
	return b.login("known_hosts: %q, %s", b.sshd.KnownHosts, more)
}

func TestLoginShellsAndBanners(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"dash", "tcsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			b := parallelBed(t)
			b.overSSH(2, "Banner "+b.write("banner", "Authorised use only\n"),
				fmt.Sprintf(`ForceCommand printf 'Welcome\nno newline'; exec %s -c "$SSH_ORIGINAL_COMMAND"`, testbed.Program(t, shell)))
			workDir := b.path(`it's "a" $dir; (with) * & !`)
			o := b.run(spec{perNode: 1, out: fmt.Sprintf("remote_work_dir: %q", workDir)}).exits(0)
			entries, _ := os.ReadDir(workDir)
			o.expect(len(entries) == 1, "the work directory holds %v", entries)
		})
	}
}

func TestHostKeys(t *testing.T) {
	b := parallelBed(t).overSSH(1)
	known, address := b.path("known"), fmt.Sprintf("[127.0.0.1]:%d ", b.sshd.Port)
	attempt := func(policy string) *outcome {
		return b.login("key_file: %q, known_hosts: known, host_key_policy: %s", b.sshd.KeyFile, policy).run(spec{})
	}
	o := attempt("strict").exits(3).says("is not in "+known, "accept-new")
	o.blames(o.Failure, "127.0.0.1", -1, schemas.PhaseConnect)
	attempt("accept-new").exits(0)
	attempt("strict").exits(0)

	for _, key := range []string{b.sshd.HostKey, b.sshd.OtherHostKey} {
		b.write("known", address+key+"\n")
		testbed.Command(t, "ssh-keygen", "-H", "-f", known)
		attempt("strict").exits(0)
	}
	b.write("known", address+testbed.NewKey(t, b.path("impostor"))+"\n")
	attempt("accept-new").exits(3).says("host key has changed")
}

func (b *bed) startAgent(keyFile string) {
	socket := b.path("agent")
	agent := exec.Command(testbed.Program(b, "ssh-agent"), "-D", "-a", socket)
	testbed.Must(b, agent.Start())
	b.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	})
	b.env = append(b.env, "SSH_AUTH_SOCK="+socket)
	testbed.Eventually(b, "the agent", func() bool {
		add := exec.Command(testbed.Program(b, "ssh-add"), keyFile)
		add.Env = b.env
		return add.Run() == nil
	})
}

func TestAgent(t *testing.T) {
	b := parallelBed(t).overSSH(1)
	b.withKnownHosts("").run(spec{}).exits(3).says("no SSH key")
	testbed.NewKey(t, b.path("wrong"))
	b.withKnownHosts("key_file: wrong").run(spec{}).exits(3).says("was refused", b.path("wrong"))
	b.startAgent(b.sshd.KeyFile)
	b.run(spec{}).exits(0)
	// A key that the agent holds needs no passphrase.
	testbed.Command(t, "ssh-keygen", "-p", "-N", "open sesame", "-f", b.sshd.KeyFile)
	b.withKnownHosts("key_file: " + b.sshd.KeyFile).run(spec{}).exits(0)
}

func TestCertificates(t *testing.T) {
	b := parallelBed(t)
	authority := testbed.NewKey(t, b.path("ca"))
	sign := func(name string, flags ...string) {
		testbed.NewKey(t, b.path(name))
		testbed.Command(t, "ssh-keygen", append(flags, "-s", b.path("ca"), "-I", name, b.path(name+".pub"))...)
	}
	user, err := exec.Command("id", "-un").Output()
	testbed.Must(t, err)
	sign("user", "-n", strings.TrimSpace(string(user)))
	sign("host", "-h", "-n", "127.0.0.1")
	b.overSSH(1, "TrustedUserCAKeys "+b.path("ca.pub"), "HostKey "+b.path("host"), "HostCertificate "+b.path("host-cert.pub"))
	b.write("known", fmt.Sprintf("@cert-authority [127.0.0.1]:%d %s\n", b.sshd.Port, authority))
	b.login("key_file: user, known_hosts: known").run(spec{}).exits(0)
	b.write("known", fmt.Sprintf("@cert-authority [127.0.0.1]:%d %s\n", b.sshd.Port, b.sshd.HostKey))
	b.run(spec{}).exits(3).says("host key")
}

// onTerminal runs muster on a terminal, typing the answer once it has shown the prompt.
func (p *process) onTerminal(prompt, answer string) *outcome {
	p.typeOnTerminal(prompt, answer)
	return p.finish()
}

// typeOnTerminal returns when no process has the terminal open any more.
func (p *process) typeOnTerminal(prompt, answer string) {
	p.cmd.Stdout, p.cmd.Stderr = nil, nil
	terminal, err := pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 24, Cols: 100})
	testbed.Must(p, err)
	defer terminal.Close()
	for prompt != "" && !strings.Contains(p.stdout.String(), prompt) {
		_, err := io.CopyN(&p.stdout, terminal, 1)
		testbed.Must(p, err)
	}
	_, err = terminal.WriteString(answer)
	testbed.Must(p, err)
	_, _ = io.Copy(&p.stdout, terminal) // ends with an error when muster does
}

func TestAnEncryptedKeyIsAskedForOnce(t *testing.T) {
	b := parallelBed(t).overSSH(3)
	testbed.Command(t, "ssh-keygen", "-p", "-N", "open sesame", "-f", b.sshd.KeyFile)
	s := spec{ranks: 3, perNode: 1}
	o := b.run(s).exits(3)
	o.expect(strings.Count(o.stderr, "is encrypted") == 1, "want one error")
	o = b.prepareRun("run", b.config(s)).onTerminal("Passphrase", "open sesame\n").exits(0)
	o.expect(strings.Count(o.stdout, "Passphrase") == 1, "want one prompt")
	b.prepareRun("run", b.config(s)).onTerminal("Passphrase", "\x03").exits(130)
}

func TestClientConfigAndJumpHost(t *testing.T) {
	b := parallelBed(t).overSSH(0, "MaxStartups 3")
	bastion := testbed.NewSSHD(t, b.tag).Start(t)
	config := fmt.Sprintf(`Match exec "false"
  Port 1
Host gpu*
  HostName 127.0.0.2
  Port %d
  IdentityFile %q
Host bastion
  HostName 127.0.0.1
  Port %d
  IdentityFile %q
Host *
  ProxyJump bastion
  UserKnownHostsFile %s %s
`, b.sshd.Port, b.sshd.KeyFile, bastion.Port, bastion.KeyFile, b.sshd.KnownHosts, bastion.KnownHosts)
	b.usersConfig(config)
	const nodes = 16 // more than a stock sshd lets log in at once
	s := spec{ranks: nodes, perNode: 1, run: "timeouts: {connect: 60s}"}
	o := b.clusterFile("", `"gpu[01-16]"`).run(s).exits(0)
	o.expect(strings.Count(testbed.Read(t, bastion.Log), "Accepted publickey") == 1, "want one login to the jump host")

	b.clusterFile("", "{host: gpu01, port: 1}").run(spec{}).exits(3).says("127.0.0.2:1, reached through 127.0.0.1:")
	b.clusterFile("jump: 'no-such-user@bastion'", "gpu01").run(spec{}).exits(3).says("jump host: 127.0.0.1:", "login as no-such-user was refused")
	b.cluster = []string{"--hosts", "gpu01"}
	b.run(spec{}).exits(0)
	b.usersConfig("Host gpu01\n  User no-such-user\n" + config)
	b.run(spec{}).exits(3).says("login as no-such-user was refused")
}

func TestTheCachedBinary(t *testing.T) {
	b := parallelBed(t).overSSH(3).withEmptyCache()
	dir := b.sshd.Home + "/.cache/muster"
	run := func() (string, *syscall.Stat_t) {
		o := b.run(spec{ranks: 3, perNode: 1}).exits(0)
		entries, _ := os.ReadDir(dir)
		o.expect(len(entries) > 0 && !strings.HasPrefix(entries[0].Name(), "."), "the work directory holds %v", entries)
		files, _ := filepath.Glob(dir + "/muster-????????????????")
		info, err := os.Stat(files[0])
		testbed.Must(t, err)
		return files[0], info.Sys().(*syscall.Stat_t)
	}
	path, first := run()
	if _, second := run(); second.Mtim != first.Mtim {
		t.Error("the binary was uploaded again")
	}

	plant := func() {
		// A worker that is still exiting keeps the old file from being written.
		testbed.Must(t, os.Remove(path))
		testbed.Must(t, os.WriteFile(path, []byte("#!/bin/sh\nexit 7\n"), 0o700))
	}
	plant()
	run()
	testbed.Must(t, os.Chmod(path, 0o777))
	if _, replaced := run(); replaced.Mode&0o022 != 0 {
		t.Error("a binary that others can write was kept")
	}
	// In a directory that others can write, no file is trusted or touched.
	testbed.Must(t, os.Chmod(dir, 0o777))
	plant()
	if _, planted := run(); planted.Size > 100 {
		t.Error("a directory that others can write was used")
	}
}

func TestLongUnusedBinariesArePruned(t *testing.T) {
	b := parallelBed(t).overSSH(1).withEmptyCache()
	dir := b.sshd.Home + "/.cache/muster/"
	files := []struct {
		name       string
		daysUnused int
		stays      bool
	}{{"muster-00000000000000aa", 70, false}, {"muster-00000000000000bb", 50, true}, {"muster-notes-of-the-site", 70, true}}
	for _, file := range files {
		testbed.Must(t, os.Chtimes(testbed.Write(t, dir+file.name, ""), time.Now().AddDate(0, 0, -file.daysUnused), time.Now().AddDate(-1, 0, 0)))
	}
	b.run(spec{}).exits(0)
	for _, file := range files {
		if _, err := os.Stat(dir + file.name); (err == nil) != file.stays {
			t.Errorf("%+v: %v", file, err)
		}
	}
}

func TestAllowSharedNodesWithoutAClusterFile(t *testing.T) {
	b := parallelBed(t).overSSH(0)
	b.usersConfig(fmt.Sprintf("Port %d\nIdentityFile %q\nUserKnownHostsFile %s\n", b.sshd.Port, b.sshd.KeyFile, b.sshd.KnownHosts))
	b.cluster = []string{"--hosts", "127.0.0.[1-2]"}
	b.run(spec{perNode: 1}).exits(3).says("--allow-shared-nodes")
	o := b.run(spec{perNode: 1}, "--allow-shared-nodes").exits(0)
	o.expect(o.Cluster.AllowSharedNodes, "it is not recorded")
}

func TestABinaryOfAnotherUserIsNotRun(t *testing.T) {
	testbed.NeedRoot(t)
	b := parallelBed(t).overSSH(1).withEmptyCache()
	b.run(spec{}).exits(0)
	files, _ := filepath.Glob(b.sshd.Home + "/.cache/muster/*")
	testbed.Must(t, os.Chown(files[0], 12345, 12345))
	b.run(spec{}).exits(0)
	if info, err := os.Stat(files[0]); err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 {
		t.Errorf("the file was kept: %v", err)
	}
}

// behindMounts makes logins see a mount namespace of their own.
func behindMounts(t *testing.T, commands string) string {
	testbed.NeedRoot(t)
	return fmt.Sprintf(`ForceCommand exec unshare --mount sh -ec '%s; eval "$SSH_ORIGINAL_COMMAND"'`, commands)
}

func TestANoexecWorkDirectory(t *testing.T) {
	t.Parallel()
	newBed(t).overSSH(1, behindMounts(t, "mount -t tmpfs -o noexec none $HOME; mount -t tmpfs none /var/tmp")).run(spec{}).exits(0)
}

func TestAFullDiskOnANode(t *testing.T) {
	t.Parallel()
	o := newBed(t).overSSH(1, behindMounts(t, "mount -t tmpfs -o size=1m none $HOME")).run(spec{})
	o.exits(3).says("No space left", "remote_work_dir").blames(o.Failure, "n1", -1, schemas.PhaseUpload)
}

func TestANodeOfAnotherArchitecture(t *testing.T) {
	o := parallelBed(t).overSSH(1, `ForceCommand exec setarch linux32 sh -c "$SSH_ORIGINAL_COMMAND"`).run(spec{})
	o.exits(3).says("this muster is built for").check(schemas.CheckArchitecture, schemas.Failed, "n1")
}

func TestNodesThatAreNotUsedAreMentioned(t *testing.T) {
	parallelBed(t).overSSH(3).run(spec{}).exits(0).says("Not used: 2 of the cluster's 3 nodes")
}
