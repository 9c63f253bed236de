package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

var (
	campaignRuns = flag.Int("campaign.runs", 0, "faults to inject; 0 takes each kind once")
	campaignSeed = flag.Uint64("campaign.seed", 1, "seed of the fault campaign")
)

// Long enough that a busy machine does not look broken.
const testTimeouts = "timeouts: {connect: 4s, init: 4s, progress: 4s, heartbeat: 4s}"

// A fault is something done to one node at one point of a run.
type fault struct{ action, place string }

func faults() (all []fault) {
	for place, actions := range map[string]string{
		"connect":    "silent-host refused",
		"upload":     "cut-link unwritable",
		"env-script": "fail hang kill-worker stop-worker cut-link",
	} {
		for action := range strings.FieldsSeq(actions) {
			all = append(all, fault{action, place})
		}
	}
	for _, place := range []string{"open", "init", "warmup", "timed", "check", "teardown"} {
		for action := range strings.FieldsSeq("crash kill stop hang error kill-worker stop-worker cut-link") {
			all = append(all, fault{action, place})
		}
	}
	all = append(all, fault{"corrupt", "timed"}, fault{"gpu-hang", "timed"})
	slices.SortFunc(all, func(a, b fault) int { return strings.Compare(a.action+a.place, b.action+b.place) })
	return all
}

// TestFaultCampaign injects faults into three nodes of two ranks. It logs how
// long each kind took from the fault to the end of the whole run.
func TestFaultCampaign(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*campaignSeed, 0))
	var chosen []fault
	for len(chosen) < max(*campaignRuns, 1) {
		round := faults()
		random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		chosen = append(chosen, round...)
	}
	if *campaignRuns > 0 {
		chosen = chosen[:*campaignRuns]
	} else {
		seen := map[string]bool{}
		chosen = slices.DeleteFunc(chosen, func(f fault) (repeated bool) {
			repeated = seen[f.action] && seen[f.place]
			seen[f.action], seen[f.place] = true, true
			return repeated
		})
	}

	var mutex sync.Mutex
	slowest := map[string]time.Duration{}
	t.Cleanup(func() { t.Logf("%d runs; longest from fault to exit: %v", len(chosen), slowest) })
	for _, f := range chosen {
		victim := random.IntN(6)
		t.Run(fmt.Sprintf("%s@%s@%d", f.action, f.place, victim), func(t *testing.T) {
			b := parallelBed(t)
			o := f.inject(b, victim)
			f.verify(o, victim)
			if marker, err := os.Stat(b.path("reached")); err == nil {
				mutex.Lock()
				defer mutex.Unlock()
				slowest[f.action] = max(slowest[f.action], o.ended.Sub(marker.ModTime()).Round(10*time.Millisecond))
			}
		})
	}
}

func (f fault) inject(b *bed, victim int) *outcome {
	b.overSSH(3)
	link := testbed.NewLink(b, b.sshd.Port)
	b.sshd.Trust(b, link.Port)
	keys := make([]string, 3)
	keys[victim/2] = fmt.Sprintf("host: 127.0.0.1, port: %d, env: {VICTIM: yes}", link.Port)
	s := spec{ranks: 6, perNode: 2, standIn: schemas.RCCL, run: "collectives: [all_reduce, broadcast], " + testTimeouts}

	switch f.place {
	case "connect":
		link.CutAfter(0)
		if f.action == "refused" {
			keys[victim/2] = "host: 127.0.0.9"
		}
	case "upload":
		// The victim alone lacks the binary.
		b.nodes("").run(spec{}).exits(0)
		broken := testbed.NewSSHD(b, b.tag, "AuthorizedKeysFile "+b.sshd.KeyFile+".pub").Start(b)
		link = testbed.NewLink(b, broken.Port)
		testbed.Write(b, b.sshd.KnownHosts, fmt.Sprintf("[127.0.0.1]:%d %s\n%s", link.Port, broken.HostKey, testbed.Read(b, b.sshd.KnownHosts)))
		keys[victim/2] = fmt.Sprintf("host: 127.0.0.1, port: %d", link.Port)
		link.CutAfter(1 << 20) // This is after the login, and before the end of the compressed worker.
		if f.action == "unwritable" {
			testbed.Write(b, broken.Home+"/.cache", "a file where a directory should be")
		}
	case "env-script":
		deed := map[string]string{"fail": "return 1", "kill-worker": "kill -KILL $PPID", "stop-worker": "kill -STOP $PPID"}[f.action]
		s.script = fmt.Sprintf("if [ -n \"$VICTIM\" ]; then touch \"$STANDIN_DIR/reached\"\n%s\nsleep 600; fi", deed)
	default:
		s.script = fmt.Sprintf("export STANDIN_FAULT=%s@%s@%d", strings.ReplaceAll(f.action, "cut-link", "pause"), f.place, victim)
	}

	p := b.nodes(keys...).start(s)
	if f.action == "cut-link" && f.place != "upload" {
		b.awaitFault()
		link.CutAfter(0)
	}
	return p.finish()
}

func (f fault) verify(o *outcome, victim int) {
	node, rank := fmt.Sprint("n", victim/2+1), victim
	nodeIsGone := strings.HasSuffix(f.action, "-worker") || f.action == "cut-link"
	if nodeIsGone {
		rank = -1
	}
	if f.action == "cut-link" && f.place != "upload" {
		o.expect(slices.Equal(o.Cleanup.Nodes, []string{node}), "the clean-up of %s cannot have been confirmed: %s", node, asJSON(o.Cleanup))
	} else {
		o.expect(o.Cleanup.Status == schemas.Passed, "clean-up: %s", asJSON(o.Cleanup))
	}

	phase := schemas.Phase(strings.NewReplacer("-", "_", "open", "init").Replace(f.place))
	switch f.place {
	case "connect", "upload", "env-script":
		rank = -1
		fallthrough
	case "open":
		o.exits(3).statuses(skipped, skipped).blames(o.Failure, node, rank, phase)
		return
	}

	failure, phases := o.Cases[0].Failure, []schemas.Phase{phase}
	switch {
	case f.place == "teardown":
		o.exits(1).statuses(passed, failed)
		failure = o.Cases[1].Failure
	case nodeIsGone:
		o.exits(1).statuses(failed, skipped).expect(strings.Contains(o.Cases[1].Error, node), "skipped because %s", o.Cases[1].Error)
		// Nobody can tell a lost node's phase, so it is that of the ranks that wait for it, or else its last known.
		phases = append(phases, schemas.PhaseInit, schemas.PhaseWarmup, schemas.PhaseTimed, schemas.PhaseCheck)
	case f == fault{"hang", "init"}:
		// The next case has the same variables, and would only wait for the same timeout.
		o.exits(1).statuses(failed, skipped)
	default:
		o.exits(1).statuses(failed, passed)
	}
	if f.place == "timed" || f.place == "check" {
		o.expect(len(o.Cases[0].Metrics.Rows) >= 2 || nodeIsGone, "the rows measured before the fault are lost")
	}

	// In these two, every rank is inside the same call or waits for its GPU.
	if f == (fault{"hang", "init"}) || f.action == "gpu-hang" {
		o.blames(failure, "", -1, phase)
		o.says("could not tell which node failed first", "waiting for other ranks")
		return
	}
	if f.action == "corrupt" {
		phases = []schemas.Phase{schemas.PhaseCheck}
	} else if !nodeIsGone {
		o.expect(slices.Contains(failure.LogTails[node], fmt.Sprintf("[rank %d] stand-in: %s in %s", victim, f.action, f.place)), "log tails: %q", failure.LogTails)
	}
	o.blames(failure, node, rank, phases...)
}
