package main

import (
	"debug/elf"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var release = flag.Bool("release", false, "also run the tests that compile muster for other systems")

func releaseTest(t *testing.T) {
	if !*release {
		t.Skip("needs -release")
	}
}

// shell runs commands in a directory, with arguments, and returns what they print.
func shell(t *testing.T, dir, commands string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("bash", append([]string{"-ec", commands, "bash"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", commands, err, printed, &stderr)
	}
	return strings.TrimSpace(string(printed))
}

// installed makes a bed's commands those of another binary.
func (b *bed) installed(path string) *bed {
	b.wrapper = []string{"sh", "-c", `muster=$1; shift 2; exec "$muster" "$@"`, "sh", path}
	return b
}

// firstRun does what a newcomer does.
func firstRun(t *testing.T, path, commit string) {
	b := newBed(t).installed(path)
	b.muster("version").exits(0).says(versionLine + commit + "\n")
	b.muster("init", "host").exits(0)
	p := b.prepare("run", "config.yaml")
	p.outputDir = b.path("runs")
	o := p.start().finish().exits(0)
	o.expect(o.Tool == schemas.Tool{Version: version, Commit: commit}, "got %v", o.Tool)
}

func TestRelease(t *testing.T) {
	releaseTest(t)
	dir, origin, commit := t.TempDir(), "file://"+shell(t, ".", "git rev-parse --show-toplevel"), shell(t, ".", "git rev-parse HEAD")
	shell(t, dir, `git clone -q "$1" one; one/.ci/release`, origin)
	shell(t, dir, `cd one/dist; sha256sum --check SHA256SUMS; for archive in *.tar.gz; do tar -xf "$archive" -C ../..; done`)
	unpacked := func(goarch string) string { return fmt.Sprintf("%s/muster-%s-linux-%s", dir, version, goarch) }
	native := unpacked(runtime.GOARCH) + "/muster"

	t.Run("is the same from another checkout", func(t *testing.T) {
		shell(t, dir, `umask 077; git clone -q "$1" "an other"; cd "an other"; git tag v9.9.9; touch cmd/muster/stray.go
TZ=Asia/Tokyo GOFLAGS=-race .ci/release out; diff -r out ../one/dist`, origin)
	})
	t.Run("runs from the archive", func(t *testing.T) {
		firstRun(t, native, commit)
		shell(t, unpacked(runtime.GOARCH), `for config in config/examples/{gpu,host,local}.yaml; do ./muster validate $config; done
./muster schema run | cmp - schemas/run.schema.json; test -s docs/guides/install.md; test -s licenses/github.com/spf13/cobra/LICENSE.txt
. completions/muster.bash; complete -p muster; grep -q muster completions/_muster completions/muster.fish`)
	})
	t.Run("runs after go install in a clone", func(t *testing.T) {
		shell(t, dir+"/one", `CGO_ENABLED=0 GOBIN=$1 go install -buildvcs=true -trimpath ./cmd/muster`, dir+"/bin")
		firstRun(t, dir+"/bin/muster", commit)
	})
	t.Run("refuses a worker of another commit", func(t *testing.T) {
		b := newBed(t).installed(native)
		other := b.write("other", strings.ReplaceAll(testbed.Read(t, native), commit, strings.Repeat("0", len(commit))))
		b.muster("run", b.config(spec{}), "--worker-binary", other).exits(2).says("its commit is 0000", commit)
	})
	t.Run("asks for no version of glibc", func(t *testing.T) {
		for _, goarch := range []string{"amd64", "arm64"} {
			file, err := elf.Open(unpacked(goarch) + "/muster")
			testbed.Must(t, err)
			defer file.Close()
			symbols, err := file.ImportedSymbols()
			testbed.Must(t, err)
			if text := asJSON(symbols); !strings.Contains(text, "dlopen") || strings.Contains(text, "GLIBC") {
				t.Errorf("%s imports %s", goarch, text)
			}
		}
	})
	t.Run("reaches an emulated node of another architecture", func(t *testing.T) {
		b := newBed(t).installed(native).overSSH(1)
		emulated := testbed.NewSSHD(t, b.tag, "AuthorizedKeysFile "+b.sshd.KeyFile+".pub", asARM(b)).Start(t)
		testbed.Write(t, b.sshd.KnownHosts, testbed.Read(t, b.sshd.KnownHosts)+testbed.Read(t, emulated.KnownHosts))
		b.nodes("", fmt.Sprint("port: ", emulated.Port))
		s := spec{perNode: 1, run: allCollectives + ", timeouts: {connect: 60s, heartbeat: 60s}", script: "export NCCL_SOURCED=yes"}
		b.run(s).exits(3).says("linux-arm64 archive").check(schemas.CheckArchitecture, schemas.Failed, "n2")
		o := b.run(s, "--worker-binary", unpacked("arm64")+"/muster").exits(0)
		o.expect(o.Cluster.Nodes[0].Arch == "x86_64" && o.Cluster.Nodes[1].Arch == "aarch64", "got %s", asJSON(o.Cluster))
	})
}

// claimingARM is a PATH on which uname tells of another architecture.
func claimingARM(b *bed) string {
	testbed.Must(b, os.Chmod(b.write("arm/uname", "#!/bin/sh\necho Linux aarch64\n"), 0o700))
	if runtime.GOARCH != "amd64" {
		b.Skip("needs a machine that is not ARM itself")
	}
	return "PATH=" + b.path("arm") + ":$PATH"
}

// asARM is an option of sshd under which logins run ARM programs through QEMU.
// The kernel is told of that only in a user namespace of the login's own.
func asARM(b *bed) string {
	const libraries, header = "/usr/aarch64-linux-gnu", `\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00`
	const mount = "mount -t binfmt_misc none /proc/sys/fs/binfmt_misc"
	if _, err := os.Stat(libraries); err != nil || exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", mount).Run() != nil {
		testbed.Lacking(b, "libc6-arm64-cross, and binfmt_misc in user namespaces (Linux 6.7)")
	}
	return "ForceCommand exec unshare --map-root-user --mount sh -e " + b.write("arm/login", fmt.Sprintf(`%s
printf %%s ':arm:M::%s::%s:' >/proc/sys/fs/binfmt_misc/register
export QEMU_LD_PREFIX=%s %s
eval "$SSH_ORIGINAL_COMMAND"
`, mount, header, testbed.Program(b, "qemu-aarch64"), libraries, claimingARM(b)))
}

func TestTheRunnerBuildsForMacOS(t *testing.T) {
	releaseTest(t)
	for _, goarch := range []string{"arm64", "amd64"} {
		shell(t, ".", `GOOS=darwin GOARCH=$1 go build -o "$2" .`, goarch, filepath.Join(t.TempDir(), "muster"))
	}
}

func TestAWorkerBinaryMustBeOfThisBuild(t *testing.T) {
	b := parallelBed(t)
	b.overSSH(1, fmt.Sprintf(`ForceCommand %s sh -c "$SSH_ORIGINAL_COMMAND"`, claimingARM(b))).withEmptyCache()
	own := testbed.Read(t, binary)
	altered := func(name, from, to string) string { return b.write(name, strings.ReplaceAll(own, from, to)) }
	// Without the worker that .ci/build appends, this is like the result of a plain `go build`.
	own = own[:strings.LastIndex(own, testbed.WorkerSeparator)]
	arm := altered("arm64", "GOARCH=amd64", "GOARCH=arm64")
	refused := map[string][]string{
		"no such file":         {"missing"},
		"not muster's program": {testbed.Program(t, "go")},
		"if it is an archive":  {b.write("muster.tar.gz", "text")},
		"built for plan9":      {altered("plan9", "GOOS=linux", "GOOS=plan9")},
		"of another version":   {altered("old", versionLine, strings.Replace(versionLine, version[:1], "x", 1))},
		"one for each":         {arm, arm},
	}
	config := b.config(spec{})
	for problem, files := range refused {
		b.muster("run", config, "--worker-binary="+files[0], "--worker-binary="+files[len(files)-1]).exits(2).says(problem)
	}

	b.run(spec{}).exits(3).says("the node is Linux aarch64", "--worker-binary", "GOARCH=arm64")
	b.run(spec{}, "--worker-binary", binary, "--worker-binary", arm).exits(0)
	cached, _ := filepath.Glob(b.sshd.Home + "/.cache/muster/*")
	if len(cached) != 1 || !strings.HasPrefix(testbed.Read(t, arm), testbed.Read(t, cached[0])) {
		t.Errorf("the node has %q, which is not the binary for its architecture", cached)
	}
}
