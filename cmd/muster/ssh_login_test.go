package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

func (b *configBed) withConfig(config, keys string, nodes ...string) *configBed {
	b.write("ssh_config", b.fill(config))
	b.clusterFile("config_file: ssh_config, "+b.fill(keys), nodes...)
	return b
}

func TestTheClusterFileOverridesTheClientConfig(t *testing.T) {
	b := newConfigBed(t, nil)
	const wrong = "Host n1\n HostName 127.0.0.2\n Port 1\n User no-such-user\n ProxyCommand false\n StrictHostKeyChecking no\n GlobalKnownHostsFile @KNOWN@\n"
	const keys = "user: @USER@, port: @PORT@, key_file: @KEY@, "
	b.withConfig(wrong, keys+"jump: none, known_hosts: @KNOWN@", "n1").run(spec{}).exits(0)
	b.withConfig(wrong, keys+"jump: none, known_hosts: empty, host_key_policy: strict", "n1").run(spec{}).exits(3).says("is not in " + b.path("empty"))
	b.withConfig(wrong+useBastion, keys+"jump: bastion", "n1").run(spec{}).exits(0)
	// The bastion refuses the local user, so the cluster's user is tried there.
	b.withConfig(strings.Replace(useBastion, "@BKEY@", "@KEY@", 1), "user: ops, jump: bastion, key_file: @KEY@", "n1")
	b.run(spec{}).exits(3).says("jump host: 127.0.0.3:", "login as ops was refused")
}

func TestAJumpHostIsResolvedOnce(t *testing.T) {
	b := newConfigBed(t, nil)
	config := "Match exec \"echo %n >>asked\"\nHost n*\n HostName 127.0.0.2\n Port @PORT@\n ProxyJump 127.0.0.3:@PORT@\n" + trustNode + offerKey
	o := b.withConfig(config, "", `"n[1-4]"`).run(spec{ranks: 4, perNode: 1}).exits(0)
	asked := testbed.Read(t, b.path("asked"))
	o.expect(strings.Count(asked, "127.0.0.3") == 1 && strings.Count(asked, "n") == 4, "ssh was asked about %q", asked)

	b.withConfig("Port @PORT@\n"+trustNode+offerKey+"ProxyJump 127.0.0.3:@PORT@\n", "", "127.0.0.3").run(spec{}).exits(0)
	b.withConfig("Host a\n ProxyJump b\nHost b n*\n ProxyJump a\n"+offerKey, "", `"n[1-2]"`).run(spec{perNode: 1}).exits(3).says("lead in a circle")
}

func TestANameNeverReachesSSHAsAnOptionOrACommand(t *testing.T) {
	b := newConfigBed(t, nil)
	for keys, refusal := range map[string]string{
		`jump: "-oProxyCommand=false"`: "is not a host name",
		`jump: "$(false)"`:             "is not a host name",
		`user: "ops;false"`:            "is not a user name",
	} {
		b.withConfig(usualNode, keys, "n1").run(spec{}).exits(3).says(refusal)
	}
}

func TestNewHostKeysAreRecordedAsTheConfigAsks(t *testing.T) {
	b := newConfigBed(t, nil)
	const config = "UserKnownHostsFile @DIR@/known\nHashKnownHosts yes\n" + usualNode
	b.write("known", "# no newline")
	o := b.withConfig("StrictHostKeyChecking off\n"+config, "", "n1", "{host: n1, name: again}").run(spec{perNode: 1}).exits(0)
	known := testbed.Read(t, b.path("known"))
	o.expect(strings.Count(known, "\n|1|") == 1 && !strings.Contains(known, "127.0.0.2"), "the file holds %q", known)
	b.agreeOn(config, "", "")

	o = b.withConfig("UserKnownHostsFile none\n"+usualNode, "host_key_policy: accept-new", "n1").run(spec{}).exits(0)
	_, err := os.Stat(b.path("none"))
	o.expect(err != nil, "there is a file called none")

	b.shell(`echo "[127.0.0.2]:@PORT@ $(cat @KEY@.pub)" >known`)
	b.withConfig("StrictHostKeyChecking no\n"+config, "", "n1").run(spec{}).exits(0).says("warning: the host key of [127.0.0.2]:")
	b.withConfig("StrictHostKeyChecking no\n"+config, "host_key_policy: accept-new", "n1").run(spec{}).exits(3).says("host key has changed")
}

func TestAdviceFitsTheFileThatNamesTheNodes(t *testing.T) {
	b := newConfigBed(t, nil)
	b.usersConfig(b.fill("UserKnownHostsFile @DIR@/known\n" + usualNode))
	const inConfig = "`StrictHostKeyChecking accept-new`"
	for text, advice := range map[string]string{
		"cluster: {nodes: [n1]}":    "ssh.host_key_policy",
		`{"node_dict": {"n1": {}}}`: inConfig,
		"n1 slots=8\n":              inConfig,
	} {
		b.cluster = []string{"--cluster", b.write("nodes", text)}
		b.run(spec{}).exits(3).says(advice)
	}
	b.usersConfig(b.fill("StrictHostKeyChecking accept-new\nUserKnownHostsFile @DIR@/known\n" + usualNode))
	b.write("nodes", b.fill("@USER@@n1 slots=8\n"))
	b.run(spec{}).exits(0)
	b.write("nodes", `{"username": "no-such-user", "node_dict": {"n1": {}}}`)
	b.run(spec{}).exits(3).says("check username and priv_key_file")
}

func TestARunnerWithoutAnSSHProgram(t *testing.T) {
	b := newConfigBed(t, nil)
	b.env = append(b.env, "PATH="+b.path("empty"))
	o := b.nodes("").run(spec{}).exits(0)
	o.expect(!strings.Contains(o.stderr, "cannot read"), "there is a warning, though no config is left unread")

	b.write(".ssh/id_ed25519", testbed.Read(t, b.sshd.KeyFile))
	b.write(".ssh/config", "Port 1\n")
	b.cluster = []string{"--cluster", b.write("hosts", b.fill("127.0.0.[1-2] port=@PORT@\n")), "--allow-shared-nodes"}
	b.run(spec{perNode: 1}).exits(3).says("set ssh.host_key_policy to accept-new in a YAML cluster file")
	b.write(".ssh/known_hosts", testbed.Read(t, b.sshd.KnownHosts))
	o = b.run(spec{perNode: 1}).exits(0).says("because this machine has no ssh program")
	o.expect(strings.Count(o.stderr, "muster cannot read "+b.path(".ssh/config")) == 1, "want one warning")
}

func TestOnlyTheKeyThatANodeWantsIsAskedFor(t *testing.T) {
	b := newConfigBed(t, nil)
	b.shell("ssh-keygen -qN '' -t ed25519 -f plain; ssh-keygen -qa 1 -N other -t ed25519 -f locked; ssh-keygen -qpa 1 -N 'open sesame' -f @KEY@")
	b.withConfig("IdentityFile @DIR@/plain\nIdentityFile @DIR@/locked\n"+usualNode, "", "n1", "{host: n1, name: again}")
	s := spec{perNode: 1}
	o := b.prepareRun("run", b.config(s)).onTerminal("Passphrase for "+b.sshd.KeyFile, "open sesame\n").exits(0)
	o.expect(strings.Count(o.stdout, "Passphrase") == 1, "want one prompt")
	b.prepareRun("run", b.config(s)).onTerminal("Passphrase", "wrong\n").exits(3).says("password incorrect")
}

// hangs never ends by itself, and has a child that ignores the usual signals.
const hangs = `sh -c 'trap "" HUP INT TERM; sleep 600 & echo waiting for a token >&2; touch reached; wait'`

func TestACommandOfTheConfigThatHangs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, refusal string }{
		"Match exec":        {"Match exec \"sh hangs\"\n", "ssh -G did not finish within timeouts.connect"},
		"ProxyCommand":      {"ProxyCommand sh hangs\n", "did not finish within timeouts.connect; its ProxyCommand printed: waiting for a token"},
		"ProxyUseFdpass":    {"ProxyCommand sh hangs\nProxyUseFdpass yes\n", "no answer within timeouts.connect"},
		"KnownHostsCommand": {"KnownHostsCommand /bin/sh hangs\n", "its KnownHostsCommand did not finish within timeouts.connect"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newConfigBed(t, nil).withConfig(c.config+usualNode, "", "n1")
			b.write("hangs", hangs)
			// finish wants no process to be left.
			for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
				p := b.start(spec{run: "timeouts: {connect: 10m}"})
				b.awaitFault()
				testbed.Must(t, p.cmd.Process.Signal(signal))
				if o := p.finish(); signal == syscall.SIGINT {
					o.exits(130)
				}
				b.resume()
			}
			b.run(spec{run: "timeouts: {connect: 2s}"}).exits(3).says(c.refusal)
		})
	}
}

func TestManyNodesBehindAProxyCommand(t *testing.T) {
	b := newConfigBed(t, nil)
	b.bastion = testbed.NewSSHD(t, b.tag, "MaxStartups 2", quickKeyExchange).Start(t)
	const nodes = 6 // The bastion drops some of the proxies' logins.
	proxy := "ProxyCommand sh -c 'sleep 600 >/dev/null 2>&1 & exec ssh -F ssh_config -W %h:%p bastion'\n"
	b.withConfig("Host n*\n HostName 127.0.0.2\n Port @PORT@\n"+proxy+useBastion+trustNode+offerKey, "", fmt.Sprintf(`"n[1-%d]"`, nodes))
	b.run(spec{ranks: nodes, perNode: 1, run: "timeouts: {connect: 60s}"}).exits(0)
}

func TestAProxyCommandThatFailsDuringARun(t *testing.T) {
	b := newConfigBed(t, nil)
	b.write("proxy", `exec 3<&0; ssh -F ssh_config -W "$1" bastion <&3 & echo $! >proxy.pid; wait; echo the session has expired >&2; exit 9`)
	b.withConfig("Host n1\n ProxyCommand sh proxy %h:%p\n"+useBastion+usualNode, "", "n1")
	b.run(spec{script: b.fill("kill $(cat @DIR@/proxy.pid); sleep 600")}).exits(3).says("its ProxyCommand ended with exit status 9", "the session has expired")
}

func TestValidateWarnsOfUnusedNodes(t *testing.T) {
	b := parallelBed(t)
	b.muster("validate", b.config(spec{}), "--cluster", b.write("hosts", "n[1-12] slots=8\n")).exits(0).says("uses 1 of the cluster's 12 nodes")
}

func TestAProxyCommandCanUseAnOpenLogin(t *testing.T) {
	b := newConfigBed(t, nil)
	b.withConfig("Host n1\n"+throughBastion+useBastion+" ControlPath master\n"+usualNode, "", "n1")
	master := exec.Command(testbed.Program(t, "ssh"), "-F", "ssh_config", "-MN", "bastion")
	master.Dir = b.dir
	testbed.Must(t, master.Start())
	t.Cleanup(func() {
		_ = master.Process.Kill()
		_ = master.Wait()
	})
	testbed.Eventually(t, "the login", func() bool {
		_, err := os.Stat(b.path("master"))
		return err == nil
	})
	// Nobody can log in to the bastion again, as if that took a one-time code.
	b.shell("rm @BKEY@")
	b.run(spec{}).exits(0)
}
