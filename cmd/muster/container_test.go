//go:build containers

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

func TestContainers(t *testing.T) {
	t.Parallel()
	s := newContainerSite(t, testbed.NewNamespaces(t, 2))
	for node := range s.Hosts {
		s.Ask(t, node, "sh", "-c", "echo shared >/dev/shm/of-the-node")
	}
	t.Run("NVIDIA's GPUs are asked for where a node has them", func(t *testing.T) {
		s.Ask(t, 0, "mknod", "/dev/nvidiactl", "c", "1", "3")
		defer s.Ask(t, 0, "rm", "/dev/nvidiactl")
		for runtime, refusal := range map[schemas.ContainerRuntime]string{schemas.Docker: "could not select device driver", schemas.Podman: "nvidia.com/gpu=all"} {
			b := s.onNode(t, runtime)
			b.leavesNothing(b.start(spec{})).exits(3).says(refusal, "install the NVIDIA Container Toolkit")
		}
	})
	for _, runtime := range realRuntimes {
		t.Run(string(runtime), func(t *testing.T) {
			t.Parallel()
			t.Run("a run over SSH", func(t *testing.T) { s.overSSH(t, runtime).passesFromInside() })
			t.Run("a run on this machine", func(t *testing.T) {
				b := s.onNode(t, runtime)
				if runtime.IsEngine() {
					b.with("", "--user=1234")
				}
				o := b.leavesNothing(b.start(spec{script: "cat " + imageMark + " /dev/kfd"})).exits(0)
				o.expect(o.Cluster.Launcher == "local", "got %s", asJSON(o.Cluster))
			})
			t.Run("a killed runner", func(t *testing.T) {
				b := s.overSSH(t, runtime)
				p := b.soaking("heartbeat: 5s")
				// This worker will not see its input end, so only the kernel's timer can end it.
				b.signal(b.onSecondNode("muster worker "), syscall.SIGSTOP)
				b.signal(p.cmd.Process.Pid, syscall.SIGKILL)
				p.wait()
				b.awaitNothingLeft()
			})
			t.Run("a killed worker", func(t *testing.T) {
				b := s.overSSH(t, runtime)
				p := b.soaking("")
				b.signal(b.onSecondNode("muster worker "), syscall.SIGKILL)
				o := b.leavesNothing(p).exits(1).says("node n2 is gone")
				o.expect(o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Cleanup))
			})
			t.Run("a container that does not end by itself is swept", func(t *testing.T) {
				b := s.overSSH(t, runtime)
				p := b.soaking("heartbeat: 5s")
				worker := b.onSecondNode("muster worker ")
				b.signal(parentOf(t, worker), syscall.SIGSTOP)
				b.signal(worker, syscall.SIGSTOP)
				o := b.leavesNothing(p).exits(1).says("node n2 is gone")
				o.expect(o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Cleanup))
			})
			t.Run("a container that cannot end is not clean", func(t *testing.T) {
				b := s.overSSH(t, runtime)
				p := b.soaking("heartbeat: 5s")
				holdExit(t, b.onSecondNode("muster rank "))
				b.signal(b.onSecondNode("muster worker "), syscall.SIGKILL)
				o := p.wait().exits(1)
				o.expect(o.Cleanup.Status == schemas.Failed, "got %s", asJSON(o.Cleanup))
			})
			t.Run("an interrupt", func(t *testing.T) {
				b := s.overSSH(t, runtime)
				p := b.soaking("")
				b.signal(p.cmd.Process.Pid, syscall.SIGINT)
				p.wait().exits(130)
				b.awaitNothingLeft()
			})
		})
	}
	t.Run("mistakes", func(t *testing.T) {
		t.Parallel()
		s.explainsMistakes(t)
	})
	t.Run("one name for two images", func(t *testing.T) {
		t.Parallel()
		other := testbed.BuildImage(t, s.Dir, testbed.ImageSpec{Name: "other", Programs: testbed.NodePrograms()})
		s.Ask(t, 1, "docker", "load", "--input", other.Archive)
		s.Ask(t, 0, "docker", "tag", s.image.Reference, "localhost/moved:1")
		s.Ask(t, 1, "docker", "tag", other.Reference, "localhost/moved:1")
		b := s.overSSH(t, schemas.Docker).with("image: localhost/moved:1")
		b.leavesNothing(b.start(spec{perNode: 1})).exits(3).check(schemas.CheckImage, schemas.Failed)
	})
	t.Run("a cluster file of CVS", func(t *testing.T) {
		t.Parallel()
		s.runsACVSFile(t)
	})
}

func parentOf(t *testing.T, pid int) int {
	_, rest, _ := strings.Cut(testbed.Read(t, fmt.Sprintf("/proc/%d/status", pid)), "PPid:")
	parent, err := strconv.Atoi(strings.Fields(rest)[0])
	testbed.Must(t, err)
	return parent
}

func (b *containerBed) passesFromInside() {
	b.write("it's here/file", "mounted")
	b.with(fmt.Sprintf(`mounts: ["%s:/mnt/it's here:ro"]`, b.path("it's here")), "--env", `NCCL_FLAG=a b;*`)
	o := b.leavesNothing(b.start(spec{ranks: 4, perNode: 2, script: reportsFromInside})).exits(0)
	vars := o.Environment.CapturedVars
	for name, want := range (schemas.Env{"NCCL_MARK": "yes", "NCCL_DEVICES": "+++", "NCCL_SHM": "shared", "NCCL_MOUNTED": "mounted", "NCCL_FLAG": "a b;*"}) {
		o.expect(vars[name] == want, "%s is %q, want %q", name, vars[name], want)
	}
	const ipcLock = 1 << 14
	capabilities, _ := strconv.ParseUint(vars["NCCL_CAPABILITIES"], 16, 64)
	o.expect(!b.runtime.IsEngine() || capabilities&ipcLock != 0, "the capabilities are %x", capabilities)
	o.expect(vars["NCCL_WORKER"] != "1" && o.Cleanup.Status == schemas.Passed && o.Cluster.Nodes[1].Hostname == "n2", "got %s", asJSON(o.Run))

	want := schemas.Image{Name: b.site.image.Reference, Digest: b.site.image.ID}
	if b.runtime == schemas.Apptainer {
		_, id, _ := strings.Cut(b.site.Ask(b, 0, "apptainer", "sif", "header", b.site.sif), "ID:")
		want = schemas.Image{Name: b.site.sif, Digest: "sif:" + strings.Fields(id)[0]}
	}
	for _, node := range o.Cluster.Nodes {
		o.expect(asJSON(node.Image) == asJSON(want), "%s has the image %s, want %v", node.Name, asJSON(node.Image), want)
	}

	cached := b.path(".cache/muster")
	if b.runtime.IsEngine() {
		cached = b.site.Ask(b, 1, string(b.runtime), "volume", "inspect", "--format", "{{.Mountpoint}}", "muster-cache")
	}
	o.expect(strings.HasPrefix(b.site.Ask(b, 1, "ls", cached), "muster-"), "%s does not keep the binary", cached)
}

func (s containerSite) explainsMistakes(t *testing.T) {
	noBash := testbed.BuildImage(t, s.Dir, testbed.ImageSpec{Name: "nobash", Command: []string{"true"}, Programs: []string{"true"}})
	loadsNoBash := fmt.Sprintf("image: %s, archive: %s", noBash.Reference, noBash.Archive)
	const asNobody = "command: [setpriv, --reuid=65534, --regid=65534, --clear-groups, env, HOME=/, docker]"
	for _, mistake := range []struct {
		runtime schemas.ContainerRuntime
		keys    string
		says    []string
	}{
		{schemas.Docker, "command: [dokcer]", []string{"docker cannot be used", "dokcer: command not found", "install it on the node"}},
		{schemas.Apptainer, "command: [/no/apptainer]", []string{"apptainer cannot be used", "No such file", "install it on the node"}},
		{schemas.Docker, asNobody, []string{"permission denied while trying to connect", "add the user to the group docker"}},
		{schemas.Docker, "command: [docker, --host, unix:///run/none.sock]", []string{"Cannot connect to the Docker daemon", "start its daemon"}},
		{schemas.Docker, "image: localhost/absent:1", []string{"docker does not have the image localhost/absent:1", "connection refused", "correct container.image"}},
		{schemas.Podman, "image: localhost/absent:1", []string{"podman does not have the image localhost/absent:1", "connection refused", "correct container.image"}},
		{schemas.Apptainer, "image: /absent.sif", []string{"could not open image /absent.sif", "correct container.image"}},
		{schemas.Docker, "image: localhost/absent:1, archive: /absent.tar", []string{"cannot load the image", "no such file"}},
		{schemas.Docker, loadsNoBash, []string{"executable file not found", "use an image that has bash"}},
		{schemas.Podman, loadsNoBash, []string{"executable file not found", "use an image that has bash"}},
		{schemas.Apptainer, "image: " + noBash.Root, []string{"use an image that has bash"}},
		{schemas.Docker, "mounts: [/absent]", []string{"the node has no /absent to mount"}},
		{schemas.Podman, "flags: [--no-such-flag]", []string{"unknown flag: --no-such-flag", "container.flags"}},
	} {
		t.Run(string(mistake.runtime), func(t *testing.T) {
			b := s.onNode(t, mistake.runtime).with(mistake.keys)
			o := b.leavesNothing(b.start(spec{})).exits(3).says(mistake.says...)
			o.blames(o.Failure, "localhost", -1, schemas.PhaseConnect)
		})
	}
}

// The image is on no node at first. A privileged container would need every capability, which a test machine may withhold.
func (s containerSite) runsACVSFile(t *testing.T) {
	image := testbed.BuildImage(t, s.Dir, testbed.ImageSpec{Name: "cvs", Programs: testbed.NodePrograms(), Files: map[string]string{imageMark: "of CVS"}})
	b := s.overSSH(t, schemas.Docker)
	b.write(".ssh/config", fmt.Sprintf("Port %d\nUserKnownHostsFile %s\n", b.sshd.Port, b.sshd.KnownHosts))
	b.cluster = []string{"--allow-shared-nodes", "--cluster", b.write("cluster.json", fmt.Sprintf(`{
		"orchestrator": "container", "username": "root", "priv_key_file": %q, "node_dict": {%q: {"vpc_ip": "NA"}, %q: {"vpc_ip": "NA"}},
		"container": {"lifetime": "per_run", "image": %q, "image_tar": %q, "name": %q, "env": {"NCCL_FROM_CVS": "yes"},
			"runtime": {"name": "docker", "args": {"network": "host", "ipc": "host", "ulimit": ["memlock=-1"], "privileged": false}}}}`,
		b.sshd.KeyFile, s.Hosts[0], s.Hosts[1], image.Reference, image.Archive, b.name))}
	o := b.leavesNothing(b.start(spec{perNode: 1, script: "export NCCL_MARK=$(cat " + imageMark + ")"})).exits(0)
	vars := o.Environment.CapturedVars
	o.expect(vars["NCCL_MARK"] == "of CVS" && vars["NCCL_FROM_CVS"] == "yes", "got %v", vars)
}

func TestContainersBehindACutLink(t *testing.T) {
	t.Parallel()
	s := newContainerSite(t, testbed.NewNamespaces(t, 2))
	var beds []*containerBed
	var runs []*process
	for _, runtime := range realRuntimes {
		b := s.overSSH(t, runtime)
		beds, runs = append(beds, b), append(runs, b.soaking("heartbeat: 5s"))
	}
	s.Unplug(t, 1)
	for i, b := range beds {
		o := runs[i].wait().exits(1).says("node n2 is gone")
		o.expect(o.Cleanup.Status != schemas.Passed, "got %s", asJSON(o.Cleanup))
		b.awaitNothingLeft()
	}
}

func TestContainersUnderSlurm(t *testing.T) {
	slurm := newSite(t, 2, testbed.TrackByCgroup)
	s := newContainerSite(t, slurm.Network)
	tools := testbed.ContainerTools(t)
	inJob := func(t *testing.T, runtime schemas.ContainerRuntime) *containerBed {
		b := s.newBed(slurm.salloc(t, "--nodes=2 --exclusive --gpus=8"), runtime)
		// A container has a /proc of its own, with the boot id of this machine.
		b.nodeKeys = "allow_shared_nodes: true,"
		if runtime == schemas.Apptainer {
			b.env = append(b.env, "PATH="+os.Getenv("PATH")+":"+tools+"/conda/bin")
			// A real node has no file laid over its boot id, so Apptainer is shown a /proc without the bed's.
			return b.with("command: [unshare, --mount-proc, apptainer]")
		}
		return b.with(fmt.Sprintf(`command: [sh, -c, 'exec %s/deb/usr/bin/docker --host "unix://%s/$(uname -n)/docker.sock" "$@"', docker]`, tools, s.Dir))
	}
	for _, runtime := range []schemas.ContainerRuntime{schemas.Docker, schemas.Apptainer} {
		t.Run(string(runtime), func(t *testing.T) {
			b := inJob(t, runtime)
			o := b.leavesNothing(b.start(spec{perNode: 1, script: "cat " + imageMark})).exits(0)
			o.expect(o.Cluster.Launcher == "slurm" && o.Environment.CapturedVars["CUDA_VISIBLE_DEVICES"] == "0,1,2,3", "got %s", asJSON(o.Run))

			p := b.soaking("")
			slurm.Ask(t, "scancel", p.job())
			p.wait().blameless("")
			b.awaitNothingLeft()
		})
	}
	t.Run("a stand-in for pyxis", func(t *testing.T) {
		b := s.newBed(slurm.salloc(t, "--nodes=2").beforeSrun(pyxisStandIn), schemas.Pyxis)
		b.write("data/file", "mounted")
		b.cluster = []string{"--cluster", b.write("cluster.yaml", fmt.Sprintf(
			"cluster: {container: {runtime: pyxis, image: %s, mounts: ['%s:/root'], flags: [--container-writable]}}", s.image.Root, b.path("data")))}
		o := b.run(spec{perNode: 1, script: "export NCCL_SEEN=$(cat " + imageMark + " /root/file)", out: "remote_work_dir: /tmp"}).exits(0)
		o.expect(o.Environment.CapturedVars["NCCL_SEEN"] == "yesmounted", "got %v", o.Environment.CapturedVars)

		p := b.soaking("")
		b.signal(b.onSecondNode("muster worker "), syscall.SIGKILL)
		o = p.finish().exits(1).says("node n2 is gone")
		o.expect(o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Cleanup))

		t.Run("a rank that cannot end is not clean", func(t *testing.T) {
			p := b.soaking("heartbeat: 5s")
			holdExit(t, b.onSecondNode("muster rank "))
			b.signal(b.onSecondNode("muster worker "), syscall.SIGKILL)
			o := p.wait().exits(1)
			if o.Cleanup.Status != schemas.Failed {
				t.Errorf("got %s", asJSON(o.Cleanup))
			}
		})

		b.env = append(b.env, "PATH="+os.Getenv("PATH"))
		b.run(spec{perNode: 1}).exits(3).says("unrecognized option", "this Slurm has no pyxis")
	})
}

// pyxisStandIn takes pyxis's flags from srun's arguments, and has the task change its root to the image, which is a directory.
const pyxisStandIn = `kept=()
while [[ $1 == --* ]]; do
  case $1 in
  --container-image=*) image=${1#*=} ;;
  --container-mounts=*) mount=${1#*=} ;;
  --container-writable) ;;
  *) kept+=("$1") ;;
  esac
  shift
done
enter='for path in dev proc sys; do mount --rbind /$path $0/$path; done; mount -t tmpfs none $0/tmp
mount --bind "${1%:*}" "$0${1#*:}"; shift; exec chroot $0 "$@"'
[[ $image ]] && set -- unshare --mount sh -ec "$enter" "$image" "$mount" "$@"
set -- "${kept[@]}" "$@"`
