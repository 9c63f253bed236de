package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"muster/artifacts"
	"muster/cmd/muster/internal/presence"
	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// signingBed has a run with a report, and no agent.
func signingBed(t *testing.T) (b *bed, dir string) {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Skip("ssh-keygen is not installed")
	}
	b = parallelBed(t)
	b.env = append(b.env, "SSH_AUTH_SOCK=")
	dir = filepath.Dir(b.saveMade("runs", schemas.KindCollective, 1, stageFaults()[0]))
	b.muster("report", dir, "-o", filepath.Join(dir, "report.html")).exits(0)
	return b, dir
}

// signingKey makes the key NAME, and NAME.allowed, which allows only that key.
func (b *bed) signingKey(name, passphrase string) {
	testbed.Command(b, "ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", b.path(name))
	b.write(name+".allowed", name+"@example.com "+testbed.Read(b, b.path(name+".pub")))
}

func TestASignedRunVerifiesUntilAFileChanges(t *testing.T) {
	b, dir := signingBed(t)
	b.signingKey("vendor", "")
	b.signingKey("customer", "")
	b.muster("verify", dir, "--signers", "vendor.allowed").exits(1).says("is NOT signed")
	b.muster("sign", "runs", "--key", "vendor").exits(0).says("Signed 2 files", "passed", "SHA256SUMS.sig")
	b.muster("verify", dir).exits(0).says("is there, but was not checked")
	b.muster("verify", dir+"/run.json", "--signers", "vendor.allowed").exits(0).says("signed by vendor@example.com")
	b.muster("verify", dir, "--signers", "customer.allowed").exits(1).says("does not list the key")
	b.muster("verify", dir, "--signers", "").exits(2)

	b.muster("sign", dir, "--key", "customer.pub").exits(0).says("SHA256SUMS.2.sig")
	b.muster("verify", "runs", "--signers", "customer.allowed").exits(0).says("signed by customer@example.com", "is not accepted")
	expired := b.write("expired", `old valid-before="20200101" `+testbed.Read(t, b.path("vendor.pub")))
	b.muster("verify", dir, "--signers", expired).exits(1).says("expired:1: the key has expired")
	b.muster("verify", dir, "--signers", expired, "--verify-time", "20190101").exits(0)

	b.muster("report", dir, "-o", dir+"/report.md").exits(2).says("breaks the signature")
	b.muster("judge", dir, "--thresholds", "any.yaml", "--output-dir", dir+"/new/judged").exits(2).says("breaks the signature")
	testbed.Write(t, dir+"/report.html", "Passed")
	b.muster("verify", dir).exits(1).says(`"report.html" was changed`)
	b.muster("run", b.config(spec{ranks: 2, perNode: 2}), "--resume", dir).exits(2).says("is not as it was signed")
	b.muster("sign", dir, "--key", "vendor").exits(1).says("was NOT signed")
	testbed.Must(t, os.Remove(dir+"/run.json"))
	b.muster("verify", "runs", "--signers", "vendor.allowed").exits(1).says(`"run.json" is missing`)
}

func TestAnAlteredOrRunningRunIsNotSigned(t *testing.T) {
	b, dir := signingBed(t)
	b.signingKey("key", "")
	run, err := artifacts.Read(dir)
	testbed.Must(t, err)
	claim, err := presence.Hold(dir, func() schemas.LiveProgress { return schemas.LiveProgress{} }, func() {})
	testbed.Must(t, err)
	b.muster("sign", dir, "--key", "key").exits(2).says("still going on")
	claim.Release()

	file := filepath.Join(dir, "run.json")
	testbed.Write(t, file, strings.Replace(testbed.Read(t, file), `"suite": "muster"`, `"suite": "mine"`, 1))
	b.muster("sign", dir, "--key", "key").exits(1).says("run.json is altered")

	run.Summary.OverallStatus = schemas.RunRunning
	testbed.Must(t, artifacts.Reopen(file).Save(run))
	b.muster("sign", dir, "--key", "key").exits(2).says("never ended")
	b.muster("sign", b.write("copy.json", testbed.Read(t, file)), "--key", "key").exits(2).says("whole directory")
	if written, _ := filepath.Glob(dir + "/SHA256SUMS*"); len(written) > 0 {
		t.Errorf("got %q", written)
	}
}

func TestAKeyMayHaveAPassphraseOrBeInAnAgent(t *testing.T) {
	b, dir := signingBed(t)
	b.signingKey("locked", "open sesame")
	b.muster("sign", dir, "--key", "locked").exits(2).says("is encrypted")
	b.prepare("sign", dir, "--key", "locked").onTerminal("Passphrase", "wrong\n").exits(2)
	b.prepare("sign", dir, "--key", "locked").onTerminal("Passphrase", "open sesame\n").exits(0)
	b.muster("verify", dir, "--signers", "locked.allowed").exits(0)

	// A socket's path must be short.
	socketDir, err := os.MkdirTemp("", "agent")
	testbed.Must(t, err)
	defer os.RemoveAll(socketDir)
	socket := filepath.Join(socketDir, "socket")
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	testbed.Must(t, agent.Start())
	defer func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
	}()
	testbed.Command(t, "ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", b.path("rsa"))
	addKey := func() error { return exec.Command("env", "SSH_AUTH_SOCK="+socket, "ssh-add", b.path("rsa")).Run() }
	for deadline := time.Now().Add(hangLimit); addKey() != nil && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	testbed.Must(t, os.Remove(b.path("rsa")))
	b.muster("sign", dir, "--key", "rsa.pub").exits(2).says("ssh-agent does not have")
	b.env = append(b.env, "SSH_AUTH_SOCK="+socket)
	b.muster("sign", dir, "--key", "rsa.pub").exits(0)
	b.muster("verify", dir, "--signers", b.write("allowed", "ann "+testbed.Read(t, b.path("rsa.pub")))).exits(0).says("signed by ann")
}
