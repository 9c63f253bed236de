package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
)

// A configBed has a node that `ssh n1` and muster both try to reach with the same client config.
type configBed struct {
	*bed
	account *user.User
	// bastion is nil until a text mentions it.
	bastion *testbed.SSHD
}

// quickKeyExchange spares each login of ssh the tenths of a second that its own choice takes.
const quickKeyExchange = "KexAlgorithms curve25519-sha256"

func newConfigBed(t *testing.T, prepareServer func(b *bed) []string) *configBed {
	b := &configBed{bed: parallelBed(t)}
	testbed.Program(t, "ssh-keygen")
	var err error
	b.account, err = user.Current()
	testbed.Must(t, err)
	options := []string{"LogLevel VERBOSE", quickKeyExchange}
	if prepareServer != nil {
		options = append(options, prepareServer(b.bed)...)
	}
	b.overSSH(0, options...)
	return b
}

// The usual parts of a config. They come last in it, where they yield to what a test has set.
const (
	reachNode  = "Host n1\n HostName 127.0.0.2\n Port @PORT@\n"
	trustNode  = "Host *\n UserKnownHostsFile @KNOWN@\n"
	offerKey   = "Host *\n IdentityFile @KEY@\n"
	usualNode  = reachNode + trustNode + offerKey
	useBastion = "Host bastion\n HostName 127.0.0.3\n Port @BPORT@\n IdentityFile @BKEY@\n UserKnownHostsFile @BKNOWN@\n"
)

func (b *configBed) fill(text string) string {
	if b.bastion == nil && strings.Contains(text, "@BPORT@") {
		b.bastion = testbed.NewSSHD(b, b.tag, "LogLevel VERBOSE", quickKeyExchange).Start(b)
	}
	pairs := []string{"@PORT@", fmt.Sprint(b.sshd.Port), "@KEY@", b.sshd.KeyFile, "@KNOWN@", b.sshd.KnownHosts,
		"@HOSTKEY@", b.sshd.HostKey, "@OTHERKEY@", b.sshd.OtherHostKey, "@DIR@", b.dir, "@USER@", b.account.Username}
	if b.bastion != nil {
		pairs = append(pairs, "@BPORT@", fmt.Sprint(b.bastion.Port), "@BKEY@", b.bastion.KeyFile, "@BKNOWN@", b.bastion.KnownHosts)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// shell runs a script in the test's directory.
func (b *configBed) shell(script string) {
	cmd := exec.Command("sh", "-ec", b.fill(script))
	cmd.Dir, cmd.Env = b.dir, b.env
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", script, err, output)
	}
}

var loginEvent = regexp.MustCompile(`Connection from (\S+) port \d+ on (\S+ port \d+)|Invalid user (\S+)|Accepted publickey for (\S+) from .*? ssh2: (\S+ \S+)`)

// logins says where the servers were reached, as whom and with which key, since it was last called.
func (b *configBed) logins() []string {
	var events []string
	for _, server := range []*testbed.SSHD{b.sshd, b.bastion} {
		if server == nil {
			continue
		}
		for _, match := range loginEvent.FindAllStringSubmatch(testbed.Read(b, server.Log), -1) {
			events = append(events, strings.Join(strings.Fields(strings.Join(match[1:], " ")), " "))
		}
		testbed.Must(b, os.Truncate(server.Log, 0))
	}
	slices.Sort(events)
	return slices.Compact(events)
}

// agree has ssh and then muster log in to n1, each after reset. muster must say refusal, or log in if that is empty.
func (b *configBed) agree(reset, refusal string, sshFlags ...string) {
	b.Helper()
	b.shell(reset)
	line := slices.Concat(b.wrapper, []string{testbed.Program(b, "ssh"), "-o", "BatchMode=yes"}, sshFlags, []string{"n1", "true"})
	ssh := exec.Command(line[0], line[1:]...)
	ssh.Dir, ssh.Env = b.dir, b.env
	printed, err := ssh.CombinedOutput()
	if (err == nil) != (refusal == "") {
		b.Fatalf("ssh does not do what the test expects: %v\n%s", err, printed)
	}
	want := b.logins()

	b.shell(reset)
	o := b.run(spec{ranks: 1})
	if refusal == "" {
		o.exits(0)
		o.expect(len(want) >= 2, "sshd has logged only %q", want)
	} else {
		o.exits(3).says(b.fill(refusal))
	}
	got := b.logins()
	o.expect(slices.Equal(got, want), "muster has caused %q, but ssh %q", got, want)
}

func (b *configBed) agreeOn(config, reset, refusal string) {
	b.Helper()
	file := b.write("ssh_config", b.fill(config))
	b.clusterFile("config_file: ssh_config", "n1")
	b.agree(reset, refusal, "-F", file)
}

type configCase struct {
	config string
	// files is a script that writes what the config refers to.
	files   string
	refusal string
}

func agreeOnEach(t *testing.T, cases map[string]configCase) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { newConfigBed(t, nil).agreeOn(c.config, c.files, c.refusal) })
	}
}

func TestSSHAgreesOnTheSyntaxOfAConfig(t *testing.T) {
	const elsewhere = " HostName 127.0.0.4\n"
	agreeOnEach(t, map[string]configCase{
		"tabs":            {config: "Host n0\tn1\n\tIdentityFile=@KEY@\r\n" + reachNode + trustNode},
		"match host list": {config: "Match host n1,n2\n UserKnownHostsFile @KNOWN@\n" + reachNode + offerKey},
		"match host name": {config: reachNode + "Match host 127.0.0.*\n IdentityFile @KEY@\n" + trustNode},
		"match exec":      {config: "Match exec false\n Port 1\nMatch exec \"test %n = n1\"\n" + elsewhere + usualNode},
		"match user":      {config: "Match user nobody-here\n Port 1\nMatch user @USER@\n" + elsewhere + usualNode},
		"included match final": {config: "Include @DIR@/*.inc\n" + reachNode + trustNode,
			files: `printf 'Match exec "test -e /nonexistent"\n Port 1\nMatch final all\n IdentityFile @KEY@\n' >a.inc`},
		"match canonical": {config: "CanonicalizeHostname yes\n" + reachNode + "Match canonical host 127.0.0.2\n IdentityFile @KEY@\n" + trustNode},
		"negation":        {config: "Host * !n1\n Port 1\n" + usualNode},
		"another user":    {config: "User no-such-user\n" + usualNode, refusal: "login as no-such-user was refused"},
		"a bad keyword":   {config: "Prot 22\n" + usualNode, refusal: "line 1: Bad configuration option: prot"},
		"a bound address": {config: "BindAddress 127.0.0.5\nAddressFamily inet\n" + usualNode},
		"only IPv6":       {config: "AddressFamily inet6\n" + usualNode, refusal: "no suitable address"},
	})
}

func TestSSHAgreesOnKeys(t *testing.T) {
	const node = reachNode + trustNode
	agreeOnEach(t, map[string]configCase{
		"a variable": {config: "IdentityFile \"${HOME}/my key\"\n" + node, files: "cp @KEY@ 'my key'"},
		"tokens": {config: "IdentityFile @DIR@/%r-%u-%h-%n-%p-%i-%k-%L-%%\n" + node,
			files: "cp @KEY@ @USER@-@USER@-127.0.0.2-n1-@PORT@-$(id -u)-n1-$(uname -n | cut -d. -f1)-%"},
		"the hash token": {config: "IdentityFile @DIR@/%C\n" + node,
			files: `cp @KEY@ "$(ssh -F ssh_config -GT -o ControlPath=%C n1 | sed -n 's/^controlpath //p')"`},
		"the last of three": {config: "IdentityFile @DIR@/missing\nIdentityFile @DIR@/wrong\n" + usualNode, files: "test -e wrong || ssh-keygen -qN '' -t ed25519 -f wrong"},
		"no key":            {config: "IdentityFile @DIR@/wrong\n" + node, files: "test -e wrong || ssh-keygen -qN '' -t ed25519 -f wrong", refusal: "was refused (tried @DIR@/wrong)"},
	})
}

func TestSSHAgreesOnAgents(t *testing.T) {
	const wrongKey = "IdentityFile @DIR@/wrong\n"
	t.Parallel()
	for name, c := range map[string]configCase{
		"the usual agent":   {config: wrongKey},
		"identities only":   {config: wrongKey + "IdentitiesOnly yes\n", refusal: "was refused"},
		"a public key":      {config: "IdentityFile @DIR@/right.pub\nIdentitiesOnly yes\n"},
		"no private file":   {config: "IdentityFile @DIR@/right\nIdentitiesOnly yes\n"},
		"no agent":          {config: wrongKey + "IdentityAgent none\n", refusal: "was refused"},
		"a socket":          {config: wrongKey + "IdentityAgent ${HOME}/%n.sock\n", files: "test -e n1.sock || mv agent n1.sock"},
		"a socket variable": {config: wrongKey + "IdentityAgent $OTHER_AGENT\n", files: "test -e n1.sock || mv agent n1.sock"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newConfigBed(t, nil)
			testbed.NewKey(t, b.path("wrong"))
			b.shell("cp @KEY@.pub right.pub")
			b.startAgent(b.sshd.KeyFile)
			b.env = append(b.env, "OTHER_AGENT="+b.path("n1.sock"))
			b.agreeOn(c.config+reachNode+trustNode, c.files, c.refusal)
		})
	}
}

func TestSSHAgreesOnHostKeys(t *testing.T) {
	const (
		node     = "UserKnownHostsFile @DIR@/known\n" + reachNode + offerKey
		address  = "[127.0.0.2]:@PORT@"
		forget   = "rm -f known"
		impostor = "echo \"" + address + " $(cat @KEY@.pub)\" >known"
		noFile   = "UserKnownHostsFile none\n"
	)
	agreeOnEach(t, map[string]configCase{
		"unknown":             {config: node, refusal: "is not in"},
		"changed":             {config: node, files: impostor, refusal: "host key has changed"},
		"accept-new":          {config: "StrictHostKeyChecking accept-new\n" + node, files: forget},
		"accept-new, changed": {config: "StrictHostKeyChecking accept-new\n" + node, files: impostor, refusal: "host key has changed"},
		"off":                 {config: "StrictHostKeyChecking off\n" + node, files: forget},
		"no, changed":         {config: "StrictHostKeyChecking no\n" + node, files: impostor},
		"no, null device":     {config: "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n" + node},
		"no, unwritable":      {config: "StrictHostKeyChecking no\nUserKnownHostsFile /proc/none/known\n" + node},
		"no file":             {config: noFile + node, refusal: "UserKnownHostsFile is none"},
		"no file, off":        {config: noFile + "StrictHostKeyChecking off\n" + node, refusal: "UserKnownHostsFile is none"},
		"global":              {config: noFile + "GlobalKnownHostsFile @DIR@/missing @KNOWN@\n" + node},
		"spaces and tokens":   {config: "UserKnownHostsFile @DIR@/a \"${HOME}/known to %n\"\n" + node, files: "cp @KNOWN@ 'known to n1'"},
		"an alias":            {config: "HostKeyAlias Rack1\n" + node, files: "echo 'rack1 @OTHERKEY@' >known"},
		"an unknown alias":    {config: "HostKeyAlias rack1\n" + node, files: "cp @KNOWN@ known", refusal: "is not in"},
		"hashed":              {config: node, files: "echo '" + address + " @OTHERKEY@' >known; ssh-keygen -qHf known"},
		"without the port":    {config: node, files: "echo '127.0.0.2 @HOSTKEY@' >known"},
		"bad lines":           {config: "GlobalKnownHostsFile @DIR@/global\n" + node, files: "echo rubbish >known; echo rubbish | cat - @KNOWN@ >global"},
		"revoked":             {config: "GlobalKnownHostsFile @KNOWN@\n" + node, files: "echo '@revoked * @HOSTKEY@' >known", refusal: "is marked @revoked"},
		"only an authority":   {config: "StrictHostKeyChecking accept-new\n" + node, files: `echo "@cert-authority * $(cat @KEY@.pub)" >known`},
		"localhost":           {config: "NoHostAuthenticationForLocalhost yes\nHostName 127.0.0.1\n" + node},
		"a command":           {config: "KnownHostsCommand /bin/echo %H \"@OTHERKEY@\"\n" + node},
		"a failing command":   {config: "KnownHostsCommand /usr/bin/test %I = ORDER\n" + usualNode, refusal: "its KnownHostsCommand failed"},
	})
}

func TestSSHAgreesOnCertificates(t *testing.T) {
	const (
		node      = "UserKnownHostsFile @DIR@/known\n" + reachNode
		authority = `echo "@cert-authority 127.0.0.* $(cat ca.pub)" >known`
	)
	t.Parallel()
	for name, c := range map[string]configCase{
		"an authority":        {config: node + offerKey, files: authority},
		"another name":        {config: "HostKeyAlias 127.0.0.9\n" + node + offerKey, files: authority, refusal: "is not in"},
		"a revoked authority": {config: "GlobalKnownHostsFile @DIR@/global\n" + node + offerKey, files: authority + `; echo "@revoked * $(cat ca.pub)" >global`, refusal: "is marked @revoked"},
		"a certificate file":  {config: "IdentityFile @DIR@/user\nCertificateFile ${HOME}/%r.cert\n" + node, files: authority + "; test -e @USER@.cert || mv user-cert.pub @USER@.cert"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newConfigBed(t, func(b *bed) []string {
				account, err := user.Current()
				testbed.Must(t, err)
				testbed.NewKey(t, b.path("ca"))
				testbed.NewKey(t, b.path("user"))
				// The host's key is of another type than the authority's.
				testbed.Command(t, "ssh-keygen", "-t", "ecdsa", "-b", "384", "-N", "", "-f", b.path("host"))
				testbed.Command(t, "ssh-keygen", "-s", b.path("ca"), "-I", "user", "-n", account.Username, b.path("user.pub"))
				testbed.Command(t, "ssh-keygen", "-s", b.path("ca"), "-I", "host", "-h", "-n", "127.0.0.2", b.path("host.pub"))
				return []string{"TrustedUserCAKeys " + b.path("ca.pub"), "HostKey " + b.path("host"), "HostCertificate " + b.path("host-cert.pub")}
			})
			b.agreeOn(c.config, c.files, c.refusal)
		})
	}
}

const throughBastion = "ProxyCommand ssh -F @DIR@/ssh_config -W %h:%p bastion\n"

func TestSSHAgreesOnProxies(t *testing.T) {
	agreeOnEach(t, map[string]configCase{
		"a jump host":        {config: "Host n1\n ProxyJump bastion\n" + useBastion + usualNode},
		"a matched jump":     {config: "Host n1\n ProxyJump %r@bastion\nMatch originalhost bastion\n HostName 127.0.0.5\n" + useBastion + usualNode},
		"two jump hosts":     {config: "Host n1\n ProxyJump bastion,ssh://@USER@@127.0.0.4:@PORT@\n" + useBastion + usualNode},
		"a jump's own proxy": {config: "Host n1\n ProxyJump 127.0.0.4:@PORT@\nHost 127.0.0.4\n" + throughBastion + useBastion + usualNode},
		"a refused jump":     {config: "Host n1\n ProxyJump no-such-user@bastion\n" + useBastion + usualNode, refusal: "login as no-such-user was refused"},
		"no jump":            {config: "Host n1\n ProxyJump none\nHost *\n ProxyJump 127.0.0.1:1\n" + usualNode},
		"a command":          {config: "Host n1\n" + throughBastion + useBastion + usualNode},
		"a command first":    {config: "Host n1\n" + throughBastion + "ProxyJump 127.0.0.1:1\n" + useBastion + usualNode},
		"a failing command":  {config: "ProxyCommand sh -c 'echo token of %n expired >&2; exit 7'\n" + usualNode, refusal: "its ProxyCommand ended with exit status 7: token of n1 expired"},
		"a missing command":  {config: "ProxyCommand no-such-proxy %h\n" + usualNode, refusal: "no-such-proxy: not found"},
		"a command that writes the host key": {files: "rm -f known",
			config: "Host n1\n UserKnownHostsFile @DIR@/known\n ProxyCommand sh -c 'cp @KNOWN@ known; exec ssh -F ssh_config -W %h:%p bastion'\n" + useBastion + usualNode},
	})
}

func TestSSHAgreesOnAProxyThatPassesItsSocket(t *testing.T) {
	b := newConfigBed(t, nil)
	testbed.Command(t, "cc", "-o", b.path("passfd"), "testdata/passfd.c")
	b.agreeOn("ProxyUseFdpass yes\nProxyCommand @DIR@/passfd 127.0.0.4 %p\n"+usualNode, "", "")
	b.agreeOn("ProxyUseFdpass yes\nProxyCommand @DIR@/passfd 127.0.0.4 1\n"+usualNode, "", "passfd: Connection refused")
}

// Here ssh and muster find their files by themselves, in a mount namespace that has the test's own.
func TestSSHAgreesOnTheUsualFiles(t *testing.T) {
	testbed.NeedRoot(t)
	b := newConfigBed(t, nil)
	b.write("passwd", fmt.Sprintf("%s:x:0:0::%s:/bin/sh\n", b.account.Username, b.path("account")))
	b.write("nsswitch.conf", "passwd: files\n")
	b.wrapper = []string{"unshare", "--mount", "sh", "-ec", `mount --bind etc /etc/ssh; for file in passwd nsswitch.conf; do mount --bind $file /etc/$file; done; exec "$@"`, "sh"}
	b.cluster = []string{"--hosts", "n1"}
	b.write("etc/ssh_config", b.fill("Port @PORT@\nHostName 127.0.0.4\n"))
	b.write("account/.ssh/config", b.fill("Include @DIR@/account/.ssh/nodes\n"))
	b.write("account/.ssh/nodes", "Host n1\n HostName 127.0.0.3\n")
	b.write(".ssh/config", "Port 1\n")
	b.agree("cp @KEY@ account/.ssh/id_ed25519; cp @KNOWN@ etc/ssh_known_hosts", "")
	b.agree("rm -f etc/ssh_known_hosts", "set `StrictHostKeyChecking accept-new` for the nodes in ~/.ssh/config")

	// muster also finds files under HOME that the account's home lacks, which ssh does not.
	b.shell("rm -r account/.ssh; cp @KEY@ .ssh/id_ed25519; cp @KNOWN@ .ssh/known_hosts")
	b.write(".ssh/config", b.fill(reachNode))
	b.run(spec{ranks: 1}).exits(0)

	// ssh refuses to work for a user without an account.
	b.write("passwd", "")
	b.clusterFile(b.fill("user: @USER@, port: @PORT@"), "127.0.0.1")
	b.run(spec{ranks: 1}).exits(0).says("muster cannot read "+b.path(".ssh/config"), "No user exists")
}
