package testbed

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Slurm is a real controller in a network's hub, and a real slurmd on each of
// its nodes, n1 and so on. A node has processes, a boot id and a home directory
// of its own, and claims two CPUs and four GPUs.
type Slurm struct {
	*Network
	// Env lets Slurm's commands find it, and names the home directory.
	Env []string
	dir string
}

// Both ways in which Slurm sites keep track of processes: the first sends SIGTERM
// to a step's tasks alone, and the second to all that they have started too.
const (
	TrackByCgroup = "ProctrackType=proctrack/cgroup"
	TrackByParent = "ProctrackType=proctrack/linuxproc"
)

const slurmConf = `ClusterName=testbed
SlurmctldHost=hub(10.77.0.254)
AuthInfo=socket=DIR/munge
StateSaveLocation=DIR
SlurmdSpoolDir=DIR/home/.spool
SlurmctldPidFile=DIR/hub.pid
SlurmdPidFile=DIR/%n.pid
MailProg=/bin/true
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MessageTimeout=60
GresTypes=gpu
PartitionName=all Nodes=ALL Default=YES
`

// NewSlurm returns once all nodes are idle. settings are lines of slurm.conf, and include a way of tracking.
func NewSlurm(t testing.TB, nodes int, settings ...string) *Slurm {
	munged, controller, slurmd := Program(t, "munged"), Program(t, "slurmctld"), Program(t, "slurmd")
	network := NewNamespaces(t, nodes)
	dir, err := os.MkdirTemp("", "slurm") // a test's own is too long for the names of sockets
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Slurm{Network: network, Env: []string{"SLURM_CONF=" + dir + "/slurm.conf", "HOME=" + dir + "/home"}, dir: dir}

	for i, host := range s.Hosts {
		settings = append(settings, fmt.Sprintf("NodeName=n%d NodeAddr=%s CPUs=2 RealMemory=1000 Gres=gpu:model:4", i+1, host))
	}
	Write(t, dir+"/slurm.conf", strings.ReplaceAll(slurmConf, "DIR", dir)+strings.Join(settings, "\n")+"\n")
	Write(t, dir+"/gres.conf", "Name=gpu Type=model File="+dir+"/home/.gpu[0-3]\n")
	Write(t, dir+"/cgroup.conf", "CgroupPlugin=cgroup/v1\nCgroupMountpoint="+dir+"/home/.cgroup\n")
	Write(t, dir+"/key", rand.Text()+rand.Text())
	Must(t, os.Mkdir(dir+"/home", 0o700))
	ownCgroup := ":"
	if slices.Contains(settings, TrackByCgroup) {
		ownCgroup = s.makeCgroup(t)
	}

	s.boot(t, "munge", s.InHub(t), ":", munged, "--foreground", "--force", "--socket="+dir+"/munge",
		"--key-file="+dir+"/key", "--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/seed")
	Eventually(t, "munged", func() bool {
		_, err := os.Stat(dir + "/munge.pid")
		return err == nil
	})
	s.boot(t, "hub", s.InHub(t), ":", controller, "-D")
	Eventually(t, "slurmctld", func() bool { return strings.Contains(Read(t, dir+"/hub.log"), "Running as primary") })
	for i := range nodes {
		s.boot(t, fmt.Sprint("n", i+1), s.InNode(t, i), `mount -t tmpfs none /var/tmp; mount -t tmpfs none "$HOME"; cd "$HOME"; mkdir .spool
cat /proc/sys/kernel/random/uuid >.boot; mount --bind .boot /proc/sys/kernel/random/boot_id
for gpu in 0 1 2 3; do mknod .gpu$gpu c 1 3; done; `+ownCgroup, slurmd, "-D")
	}
	Eventually(t, "the nodes", func() bool { return s.Ask(t, "sinfo", "--noheader", "--format=%t") == "idle" })
	return s
}

// makeCgroup keeps all that Slurm makes under one freezer group, and returns the commands that give a node its part.
func (s *Slurm) makeCgroup(t testing.TB) string {
	mount := fmt.Sprintf("mount -t cgroup -o freezer none %s/freezer; cd %[1]s/freezer; ", s.dir)
	group := "muster-test-" + filepath.Base(s.dir)
	within := func(commands string) error {
		return exec.Command("unshare", "--mount", "sh", "-ec", mount+commands).Run()
	}
	Must(t, os.Mkdir(s.dir+"/freezer", 0o700))
	if within("mkdir "+group) != nil {
		Lacking(t, "the freezer controller of cgroups v1")
	}
	t.Cleanup(func() {
		Eventually(t, "the control groups to empty", func() bool { return within("find "+group+" -type d -delete") == nil })
	})
	return mount + fmt.Sprintf(`own=%s/$(uname -n); mkdir -p $own "$HOME/.cgroup/freezer"; mount --bind $own "$HOME/.cgroup/freezer"`, group)
}

// boot starts a daemon under a shell that is process 1, so that nothing outlives the test.
func (s *Slurm) boot(t testing.TB, host string, inNamespace []string, setUp string, daemon ...string) {
	script := fmt.Sprintf("echo %s >/proc/sys/kernel/hostname\n%s\ncd /; \"$@\" & wait", host, setUp)
	line := slices.Concat(inNamespace, []string{"unshare", "--uts", "--pid", "--kill-child", "--mount-proc", "bash", "-ec", script, "init"}, daemon)
	log, err := os.Create(filepath.Join(s.dir, host+".log"))
	Must(t, err)
	defer log.Close()
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(s.Env, "PATH="+os.Getenv("PATH")), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the log of %s:\n%s", host, Read(t, log.Name()))
		}
	})
}

// Ask runs one of Slurm's commands, which must succeed, and returns what it prints.
func (s *Slurm) Ask(t testing.TB, command ...string) string {
	t.Helper()
	line := slices.Concat(s.InHub(t), command)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(s.Env, "PATH="+os.Getenv("PATH"))
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, printed)
	}
	return strings.TrimSpace(string(printed))
}
