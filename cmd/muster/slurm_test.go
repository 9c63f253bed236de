package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var (
	slurmSlow  = flag.Bool("slurm.slow", false, "also run the Slurm tests that wait for long")
	slurmNodes = flag.Int("slurm.nodes", 0, "run a preflight on this many Slurm nodes")
)

// A site is a Slurm cluster that several beds use in turn.
type site struct{ *testbed.Slurm }

func newSite(t *testing.T, nodes int, settings ...string) site {
	t.Parallel()
	return site{testbed.NewSlurm(t, nodes, settings...)}
}

// bed runs its commands on the hub, as on a login node, behind a command line.
func (s site) bed(t *testing.T, wrapper ...string) *bed {
	b := newBed(t)
	b.env, b.wrapper = append(b.env, s.Env...), append(s.InHub(t), wrapper...)
	return b
}

func (s site) salloc(t *testing.T, options string) *bed {
	return s.bed(t, strings.Fields("salloc --quiet "+options)...)
}

// sbatch runs its commands as "$@" in a batch script. What they print comes when
// the job has ended, and the exit code is the one in the file "code", if any.
func (s site) sbatch(t *testing.T, script string) *bed {
	b := s.bed(t, "sh", "-c", `job=$(sbatch --parsable --nodes=2 --output=printed job.sh "$@") || exit
while [ -n "$(squeue --noheader --jobs=$job)" ]; do sleep 0.2; done
cat printed; exit $(cat code || echo 99)`, "sh")
	b.write("job.sh", "#!/bin/sh\n"+script+"\n")
	return b
}

// beforeSrun has bash run commands each time that muster starts srun.
func (b *bed) beforeSrun(commands string) *bed {
	script := fmt.Sprintf("#!/bin/bash\n%s\nexec %s \"$@\"\n", commands, testbed.Program(b, "srun"))
	testbed.Must(b, os.Chmod(b.write("bin/srun", script), 0o700))
	b.env = append(b.env, "PATH="+b.path("bin")+":"+os.Getenv("PATH"))
	return b
}

// job is the id that the run has recorded.
func (p *process) job() string {
	run, _ := p.archived()
	return run.Cluster.SlurmJob
}

// signalOn signals the process of a node whose command line starts with a text.
func (p *process) signalOn(node, command string, signal syscall.Signal) {
	onNode := testbed.Processes("SLURMD_NODENAME=" + node)
	for pid, line := range testbed.Processes(p.tag) {
		if strings.HasPrefix(line, command) && onNode[pid] != "" {
			testbed.Must(p, syscall.Kill(pid, signal))
			return
		}
	}
	p.Fatalf("%s has no %s", node, command)
}

// soaking starts a run of an hour on two nodes, and returns once a cycle is saved.
func (b *bed) soaking(timeouts string) *process {
	p := b.start(spec{perNode: 1, run: "duration: 1h, timeouts: {" + timeouts + "}", script: "sleep 600 & setsid sleep 600 &"})
	testbed.Eventually(b, "a cycle", func() bool {
		run, _ := p.archived()
		return run != nil && run.Cases[0].Metrics.Soak != nil
	})
	return p
}

// blameless wants a soak to have been interrupted, with its rows kept and nothing held against any node.
func (o *outcome) blameless(reason string) *outcome {
	o.Helper()
	c := o.statuses(skipped).Cases[0]
	o.expect(o.Summary.OverallStatus == schemas.RunInterrupted && !o.FinishedAt.IsZero() && strings.Contains(o.Error, reason) &&
		o.Failure == nil && c.Failure == nil && len(c.Metrics.Rows) == 6 && o.Cleanup.Status != schemas.Failed, "got %s", asJSON(o.Run))
	return o
}

func TestSlurmRuns(t *testing.T) {
	s := newSite(t, 3, testbed.TrackByCgroup, "KillOnBadExit=1")
	two := spec{ranks: 4, perNode: 2, script: "export NCCL_CPUS=$SLURM_CPUS_ON_NODE NCCL_CACHED=$(ls ~/.cache/muster | wc -l); sleep 600 &"}

	t.Run("sbatch", func(t *testing.T) {
		b := s.sbatch(t, `"$@"; echo $? >code`)
		b.env = append(b.env, "SSH_CONNECTION=10.77.0.254 1 10.77.0.254 22", "NCCL_EXPORTED=yes", "SBATCH_ARRAY_INX=7")
		o := b.run(two).exits(0)
		o.check(schemas.CheckDistinctNodes, schemas.Passed)
		vars := o.Environment.CapturedVars
		o.expect(o.Cluster.Launcher == "slurm" && asJSON(o.Cluster.SelectedNodes) == `["n1","n2"]` && o.Cluster.Nodes[1].Hostname == "n2" &&
			vars["NCCL_EXPORTED"] == "yes" && vars["NCCL_CACHED"] == "1" && o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Run))
		cached, _ := os.ReadDir(strings.TrimPrefix(s.Env[1], "HOME="))
		o.expect(len(cached) == 0, "the nodes share a home, which holds %v", cached)
	})
	for _, options := range []string{"--exclusive", "--gpus=8 --ntasks-per-node=2", "--gpus-per-task=2 --ntasks-per-node=2"} {
		t.Run("all of a node with "+options, func(t *testing.T) {
			b := s.salloc(t, "--nodes=2 "+options)
			b.env = append(b.env, "SLURM_LABELIO=1", "SLURM_UNBUFFEREDIO=1", "SLURM_EXACT=1", "SLURM_STDINMODE=none", "SRUN_EXPORT_ENV=NONE")
			o := b.run(two).exits(0)
			vars := o.Environment.CapturedVars
			o.expect(vars["CUDA_VISIBLE_DEVICES"] == "0,1,2,3" && vars["NCCL_CPUS"] == "2" && o.Environment.Differences == nil, "got %s", asJSON(o.Environment))
		})
	}
	t.Run("a site's cluster file, and no home", func(t *testing.T) {
		b := s.salloc(t, "--nodelist=n[1,3]")
		b.env = append(b.env, "HOME=/dev/null/home")
		b.clusterFile("", "{host: n3, name: last, rack: r2}", "n2", "n1")
		o := b.run(spec{perNode: 1}, "--launcher", "slurm").exits(0)
		o.expect(asJSON(o.Cluster.SelectedNodes) == `["last","n1"]` && o.Cluster.Nodes[0].Hostname == "n3", "got %s", asJSON(o.Cluster))
	})
	t.Run("secrets do not cross the network in the clear", func(t *testing.T) {
		const key, secret = "a key of well over thirty-two bytes", "hunter2hunter2"
		b := s.salloc(t, "--nodes=1").beforeSrun("env >sent; exec < <(exec tee -a sent)")
		b.env = append(b.env, schemas.TLSKeyVariable+"="+key)
		o := b.run(spec{standIn: schemas.RCCL, script: "export API_TOKEN=" + secret}).exits(0)
		sent := testbed.Read(t, b.path("sent"))
		o.expect(o.Environment.TLS && strings.Contains(sent, "declare -A binaries") && !strings.Contains(sent, key) && !strings.Contains(sent, secret), "srun was given a secret")
	})
	t.Run("a job that is over, or that Slurm does not know", func(t *testing.T) {
		for job, problem := range map[string]string{"2": "is COMPLETED", "999": "Invalid job id"} {
			b := s.bed(t, "env", "SLURM_JOB_ID="+job, "SLURM_JOB_NODELIST=n1")
			b.run(spec{}).exits(3).says(problem).statuses(skipped)
		}
	})
	t.Run("a node that the job does not have", func(t *testing.T) {
		b := s.salloc(t, "--nodelist=n1 env SLURM_JOB_NODELIST=n[1-2]")
		b.run(spec{perNode: 1}).exits(3).says("srun ended before the worker started", "srun: error").check(schemas.CheckReachable, schemas.Failed, "n2")
	})
}

func TestSlurmFaults(t *testing.T) {
	s := newSite(t, 2, testbed.TrackByParent, "KillOnBadExit=1")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSTOP} {
		t.Run("a worker is "+signal.String(), func(t *testing.T) {
			p := s.salloc(t, "--nodes=2").soaking("heartbeat: 4s")
			p.signalOn("n2", "muster worker ", signal)
			o := p.finish().exits(1).says("node n2 is gone")
			o.expect(!strings.Contains(o.Error, "failed after it") && o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Run))
		})
	}
	t.Run("a rank is killed", func(t *testing.T) {
		p := s.salloc(t, "--nodes=2").soaking("")
		p.signalOn("n2", "muster rank ", syscall.SIGKILL)
		testbed.Eventually(t, "a good cycle after the bad one", func() bool {
			run, _ := p.archived()
			soak := run.Cases[0].Metrics.Soak
			return soak.FailedCycles > 0 && soak.Cycles > soak.Failures[0].Cycle+1
		})
		s.Ask(t, "scancel", p.job())
		o := p.finish().statuses(failed)
		o.blames(o.Cases[0].Failure, "n2", 1, schemas.PhaseInit, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
	})
	t.Run("scancel signals every process", func(t *testing.T) {
		p := s.sbatch(t, `"$@"`).soaking("")
		s.Ask(t, "scancel", p.job())
		p.finish().blameless("")
	})
}

func TestScancel(t *testing.T) {
	s := newSite(t, 2, testbed.TrackByCgroup)
	// Like an interactive shell, this one passes on no signal of salloc's.
	shielded := func(t *testing.T) *bed {
		return s.bed(t, "salloc", "--quiet", "--nodes=2", "sh", "-c", `trap '' HUP TERM; setsid --wait "$@"`, "sh")
	}
	t.Run("kills a batch script's child without warning", func(t *testing.T) {
		p := s.sbatch(t, `"$@"; echo $? >code`).soaking("")
		s.Ask(t, "scancel", p.job())
		o := p.finish().blameless("the runner was killed")
		o.muster("verify", o.runDir).exits(0)
	})
	t.Run("warns the batch script itself", func(t *testing.T) {
		p := s.sbatch(t, `exec "$@"`).soaking("")
		s.Ask(t, "scancel", p.job())
		p.finish().blameless("Slurm is ending the job")
	})
	t.Run("reaches only the workers", func(t *testing.T) {
		p := shielded(t).soaking("")
		s.Ask(t, "scancel", p.job())
		o := p.finish().blameless("Slurm is ending the job")
		o.expect(o.Cleanup.Status == schemas.Passed, "got %s", asJSON(o.Cleanup))
	})
	t.Run("before the workers have started", func(t *testing.T) {
		o := shielded(t).beforeSrun("scancel $(squeue --noheader --states=running --format=%i)").run(spec{perNode: 1})
		o.expect(o.Summary.OverallStatus == schemas.RunInterrupted && o.Failure == nil && len(o.Preflight) == 0, "got %s", asJSON(o.Run))
	})
	t.Run("with SIGKILL gives them no last word", func(t *testing.T) {
		p := shielded(t).soaking("")
		s.Ask(t, "scancel", "--signal=KILL", p.job())
		p.finish().blameless("Slurm is ending the job")
	})
	t.Run("with SIGTERM leaves the job running", func(t *testing.T) {
		p := shielded(t).soaking("")
		s.Ask(t, "scancel", "--signal=TERM", p.job())
		p.finish().blameless("told to end by a signal").exits(130)
	})
}

func slowSlurmTest(t *testing.T) {
	if !*slurmSlow {
		t.Skip("needs -slurm.slow")
	}
}

func TestSlurmUnpluggedNode(t *testing.T) {
	slowSlurmTest(t)
	s := newSite(t, 2, testbed.TrackByCgroup)
	p := s.salloc(t, "--nodes=2").soaking("heartbeat: 4s")
	s.Unplug(t, 1)
	p.finish().exits(1).says("node n2 is gone", "clean-up is unconfirmed")
}

// Slurm looks at the limits every 30 s.
func TestSlurmTimeLimit(t *testing.T) {
	slowSlurmTest(t)
	for script, reason := range map[string]string{`exec "$@"`: "TimeLimit", `"$@"; echo $? >code`: "the runner was killed"} {
		t.Run(reason, func(t *testing.T) {
			s := newSite(t, 2, testbed.TrackByCgroup)
			p := s.sbatch(t, script).soaking("")
			s.Ask(t, "scontrol", "update", "JobId="+p.job(), "TimeLimit=1", "EndTime=now+1")
			p.finish().blameless(reason).says("DUE TO TIME LIMIT")
		})
	}
}

func TestSlurmAtScale(t *testing.T) {
	if *slurmNodes == 0 {
		t.Skip("needs -slurm.nodes")
	}
	b := newSite(t, *slurmNodes, testbed.TrackByCgroup).salloc(t, fmt.Sprint("--nodes=", *slurmNodes))
	for _, binary := range []string{"uploaded", "cached"} {
		config := b.config(spec{ranks: *slurmNodes, perNode: 1, run: "timeouts: {connect: 120s, heartbeat: 60s}"})
		o := b.prepareRun("preflight", config).start().finish().exits(0)
		t.Logf("%d nodes, binary %s: %v", *slurmNodes, binary, o.FinishedAt.Sub(o.StartedAt))
	}
}

func TestABadAllocationIsNeverThisMachine(t *testing.T) {
	b := parallelBed(t)
	outside, config := b.env, b.config(spec{ranks: 4, perNode: 2})
	site := b.write("site.yaml", "cluster: {nodes: ['n[2-9]']}")
	const job = "SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-2] "
	for _, c := range []struct{ env, flags, problem string }{
		{"", "--launcher slurm", "there is no Slurm allocation"},
		{"SLURM_JOB_ID=", "", `SLURM_JOB_ID is ""`},
		{"SLURM_JOB_NODELIST=n1", "", `SLURM_JOB_ID is ""`},
		{"SLURM_JOB_ID=7", "", "no usable list of nodes"},
		{"SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n[1-", "", "unmatched bracket"},
		{"SLURM_JOB_ID=7 SLURM_JOB_NODELIST=(null)", "", "not a host name"},
		{"SLURM_JOB_ID=7 SLURM_JOB_NODELIST=n1", "", "need 2 nodes, but the Slurm job 7 has 1"},
		{job, "--launcher slurm --hosts n[1-3]", "has the nodes n[1-2], and not n3"},
		{job, "--launcher slurm --cluster " + site, "site.yaml within the Slurm job 7 has 1"},
		{job + "SLURM_STEP_NUM_TASKS=2", "--launcher slurm", "several copies"},
		{job + "SLURM_STEP_NUM_TASKS=2", "", "there is only this machine"},
		{job, "--launcher local", "there is only this machine"},
		{job, "--launcher ssh", "needs nodes"},
		{job, "--launcher local --hosts n1", "this machine alone"},
		{"", "--launcher=", "use one of"},
		{job, "--launcher slrum", "auto, local, ssh, slurm"},
	} {
		b.env = slices.Concat(outside, strings.Fields(c.env))
		b.muster(append([]string{"run", config}, strings.Fields(c.flags)...)...).exits(2).says(c.problem)
	}
	b.env = slices.Concat(outside, strings.Fields(job+"SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=1 PATH="))
	b.muster("plan", config).exits(0).says("n[1-2]")
	b.run(spec{}).exits(3).says("scontrol is not in PATH").statuses(skipped)
}
