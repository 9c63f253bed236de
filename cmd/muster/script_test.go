package main

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// bothLaunchers runs a test with one node: this machine, and then one over SSH.
func bothLaunchers(t *testing.T, test func(b *bed, node string)) {
	t.Run("local", func(t *testing.T) { test(parallelBed(t), "localhost") })
	t.Run("ssh", func(t *testing.T) { test(parallelBed(t).overSSH(1), "n1") })
}

func TestUnrulyEnvScriptsWork(t *testing.T) {
	t.Parallel()
	const script = `set -euo pipefail
echo '{"Reply":"exit"} on stdout'; printf '\036{garbage\n' >&2
read -r line || cat
set -- replaced; exec 3>/dev/null; cd /; PATH=/nowhere
ulimit -S -n 100; ulimit -H -n 2345
export NCCL_ODD=$'two\nlines "$(touch pwned)"' UNRELATED=x
`
	bothLaunchers(t, func(b *bed, node string) {
		o := b.run(spec{run: fmt.Sprintf("env_script: %q", b.write("it's a $script.sh", script))}).exits(0)
		env := o.Environment
		_, unrelated := env.CapturedVars["UNRELATED"]
		o.expect(env.CapturedVars["NCCL_ODD"] == "two\nlines \"$(touch pwned)\"" && !unrelated, "captured %s", env.CapturedVars)
		o.expect(env.EnvScriptSHA256 == fmt.Sprintf("%x", sha256.Sum256([]byte(script))), "the hash is %s", env.EnvScriptSHA256)
		o.expect(strings.Contains(testbed.Read(b, filepath.Join(o.runDir, "logs", node+".log")), "on stdout"), "the log lacks the script's output")
	})
}

func TestBrokenEnvScriptsStopTheRun(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ script, message string }{
		"missing":      {"", "no such file"},
		"fails":        {"echo no licence >&2; false", "no licence"},
		"fails midway": {"set -e; ls /no/such/rocm; true", "/no/such/rocm"},
		"exits with 0": {"echo leaving; exit 0", "use `return`"},
		"unset":        {"set -u; echo $NOT_SET", "NOT_SET: unbound"},
		"windows":      {"export A=1\r\n", "dos2unix"},
	} {
		t.Run(name, func(t *testing.T) {
			bothLaunchers(t, func(b *bed, node string) {
				if test.script != "" {
					b.write("site.sh", test.script)
				}
				o := b.run(spec{run: fmt.Sprintf("env_script: %q", b.path("site.sh"))}, "--output", "silent")
				o.exits(3).statuses(skipped).says(node+": env script", test.message).blames(o.Failure, node, -1, schemas.PhaseEnvScript)
			})
		})
	}
}

// Opening a pipe that nobody writes blocks like a file on a dead NFS server.
func TestAScriptThatCannotEvenBeReadIsNoHang(t *testing.T) {
	b := parallelBed(t)
	testbed.Must(t, syscall.Mkfifo(b.path("site.sh"), 0o600))
	o := b.run(spec{run: fmt.Sprintf("env_script: %q, %s", b.path("site.sh"), testTimeouts)}).exits(3)
	o.blames(o.Failure, "localhost", -1, schemas.PhaseEnvScript)
	o.expect(strings.HasPrefix(o.check(schemas.CheckRanks, schemas.NotChecked).Reason, "localhost") && o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Run))
}

func TestALocalScriptMayComeFromWindows(t *testing.T) {
	o := parallelBed(t).run(spec{script: "\ufeffexport NCCL_A=1\r\nexport NCCL_B=2\r\n"}).exits(0)
	o.expect(o.Environment.CapturedVars["NCCL_A"] == "1", "captured %q", o.Environment.CapturedVars)
}

func TestVariablesApplyInOrder(t *testing.T) {
	b := parallelBed(t).overSSH(3)
	own := b.write("own.sh", "export NCCL_SCRIPT=own")
	b.nodes("", `env: {NCCL_SCRIPT: "node's $HOME {home}"}`, fmt.Sprintf("env_script: %q", own))
	b.write("cluster.yaml", testbed.Read(t, b.path("cluster.yaml"))+"  env: {NCCL_EARLY: cluster, PATH: /opt/site/bin:$PATH}\n")
	o := b.run(spec{ranks: 3, perNode: 1, script: "export NCCL_SCRIPT=after-$NCCL_EARLY"}).exits(0)

	common, differences := o.Environment.CapturedVars, o.Environment.Differences
	o.expect(common["NCCL_SCRIPT"] == "after-cluster" && strings.HasPrefix(common["PATH"], "/opt/site/bin:/"), "captured %s", common)
	o.expect(len(differences) == 2 && differences[0].Set["NCCL_SCRIPT"] == "node's $HOME "+b.sshd.Home && differences[1].EnvScript == own, "got %s", asJSON(differences))
}

func TestShippedEnvScripts(t *testing.T) {
	t.Parallel()
	scripts, _ := filepath.Glob("../../env_scripts/*.sh")
	testbed.Command(t, "shellcheck", append(scripts, "../../runner/internal/launch/internal/bootstrap/bootstrap.sh", "internal/testbed/kubernetes_node.sh")...)

	run := func(kind, before string) *outcome {
		return newBed(t).run(spec{script: "set -eu\n" + before + "\n" + testbed.Read(t, "../../env_scripts/"+kind+".sh")})
	}
	for kind, setting := range map[string]string{"cx7": "NCCL_IB_HCA==mlx5_0,", "thor2": "NCCL_CUMEM_ENABLE=1", "ainic": "IONIC_LOCKFREE=all"} {
		o := run(kind, "").exits(0)
		vars := o.Environment.CapturedVars.String()
		o.expect(strings.Contains(vars, setting) && !strings.Contains(vars, "LD_PRELOAD"), "%s sets %s", kind, vars)
	}
	run("ainic", "ANP_HOME_DIR=/nowhere").exits(3).says("librccl-anp.so cannot be read")
	plugin := testbed.Write(t, t.TempDir()+"/build/librccl-anp.so", "")
	o := run("ainic", fmt.Sprintf("ANP_HOME_DIR=%q", filepath.Dir(filepath.Dir(plugin)))).exits(0)
	o.expect(strings.HasPrefix(o.Environment.CapturedVars["LD_PRELOAD"], plugin), "captured %s", o.Environment.CapturedVars)
}
