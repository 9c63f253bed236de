package runner_test

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/rdma"
	"muster/runner/internal/wire"
	"muster/schemas"
)

// simulate serves SSH logins, each of which meets a worker that speaks the real
// protocol for a node with eight GPUs and NICs, and makes up its measurements.
func simulate(listener net.Listener, hostKey ed25519.PrivateKey) {
	config := &ssh.ServerConfig{NoClientAuth: true}
	signer, _ := ssh.NewSignerFromKey(hostKey)
	config.AddHostKey(signer)
	for node := 0; ; node++ {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, channels, requests, err := ssh.NewServerConn(conn, config)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for offer := range channels {
				if channel, requests, err := offer.Accept(); err == nil {
					_ = (<-requests).Reply(true, nil)
					(&simulatedWorker{node: node, stream: channel}).serve()
				}
			}
		}()
	}
}

type simulatedWorker struct {
	node   int
	stream io.ReadWriter
	mutex  sync.Mutex
	ranks  wire.RankSetup
	// slowRail is the local rank that takes twice as long in a split, as the node's variable SLOW_RAIL has it.
	slowRail string
	// env holds the node's variables. NODE numbers it, so that it is the same in every run. SLOW makes every job take
	// twice as long, and may also be a rank's variable. LIBRARY is its library's version, and CHATTY a line that it logs.
	env wire.Variables
	// noise is seeded with the node's number.
	noise *rand.Rand
}

func (w *simulatedWorker) send(report wire.Report) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return wire.Write(w.stream, report)
}

func (w *simulatedWorker) serve() {
	input := bufio.NewReader(w.stream)
	_, _ = input.ReadString(0) // the bootstrap script
	fmt.Fprintln(w.stream, "muster:start /simulated")
	go func() {
		for w.send(wire.Report{Steps: []wire.Step{{}}}) == nil {
			time.Sleep(wire.BeatInterval(10 * time.Second))
		}
	}()
	for commands := wire.NewReader[wire.Command](input); ; {
		command, err := commands.Read()
		if err != nil {
			return
		}
		if command.Verb != wire.Beat {
			report := w.answer(command)
			report.Reply = command.Verb
			_ = w.send(report)
		}
	}
}

func (w *simulatedWorker) answer(command wire.Command) (report wire.Report) {
	switch command.Verb {
	case wire.Configure:
		w.configure(command.Node.NodeEnv)
		report.Node = w.describeNode()
	case wire.Spawn:
		w.ranks = *command.Ranks
		report.Ranks = w.describeRanks()
		if w.env["CHATTY"] != "" {
			report.Log = []string{w.env["CHATTY"]}
		}
	case wire.Run:
		report.Outcome = &wire.Outcome{Outcome: bench.Outcome{DataCheck: backend.CheckSite{Device: true}}, Transports: []string{"IB"}}
		for _, size := range command.Job.Case.RequestedSizes() {
			for i := range 2 * w.ranks.Count {
				sample := bench.Sample{
					Rank: w.ranks.Rank + i/2, Size: size, InPlace: i%2 == 1, Compared: int64(size), Microseconds: (30 + float64(size)/2e5) * (1 + w.noise.Float64()/50),
				}
				if w.ranks.Split != "" && w.slowRail == fmt.Sprint(i/2) {
					sample.Microseconds *= 2
				}
				if w.env["SLOW"] != "" || w.ranks.Env["SLOW"] != "" {
					sample.Microseconds *= 2
				}
				report.Samples = append(report.Samples, sample)
			}
			// A real worker's reports are spread over the job too.
			if len(report.Samples) >= 64 {
				_ = w.send(wire.Report{Samples: report.Samples, Advanced: true})
				report.Samples = nil
			}
		}
	case wire.Inspect:
		report.Health = &probe.Health{CountersRead: 80}
	}
	return report
}

func (w *simulatedWorker) configure(env wire.Variables) {
	w.env = env
	w.slowRail = env["SLOW_RAIL"]
	if env["NODE"] != "" {
		w.node, _ = strconv.Atoi(env["NODE"])
	}
	if w.noise == nil {
		w.noise = rand.New(rand.NewPCG(uint64(w.node), 0))
	}
}

func (w *simulatedWorker) describeNode() *wire.NodeInfo {
	info := &wire.NodeInfo{Vars: schemas.Env{}}
	info.Firewall.Known = true
	info.Machine = schemas.Machine{
		Hostname: fmt.Sprint("simulated-", w.node), Arch: "x86_64", Kernel: "6.8.0-100-generic", BootID: fmt.Sprintf("%036d", w.node), CPUs: 192, MemoryBytes: 2 << 40,
	}
	info.GIDs = probe.GIDTables{}
	for i := range 8 {
		address := netip.MustParseAddr(fmt.Sprintf("::ffff:10.%d.%d.%d", i, w.node/256, w.node%256))
		info.GIDs[fmt.Sprintf("mlx5_%d:1", i)] = []rdma.GID{{Index: 3, Address: address, Version: 2}}
		info.NICs = append(info.NICs, schemas.NIC{Device: fmt.Sprint("mlx5_", i), Port: 1, State: "ACTIVE", RateGbps: 400, LinkLayer: "Ethernet", Firmware: "28.43.1014"})
	}
	for i := range 20 {
		info.Vars[schemas.Variable(fmt.Sprint("NCCL_SETTING_", i))] = "1"
	}
	return info
}

func (w *simulatedWorker) describeRanks() []wire.RankInfo {
	ranks := make([]wire.RankInfo, w.ranks.Count)
	for i := range ranks {
		r := &ranks[i]
		r.Backend, r.GPUCount, r.Limits = schemas.RCCL, 8, probe.Limits{LockedBytes: probe.Unlimited, OpenFiles: 1 << 20}
		r.Software = schemas.Software{
			Driver:  "amdgpu 6.16.6, HIP 7.1.25424",
			Library: &schemas.Library{Path: "/opt/rocm-7.1.0/lib/librccl.so.1.0.70100", Version: cmp.Or(w.env["LIBRARY"], "2.27.7"), Bytes: 400 << 20, BuildID: strings.Repeat("ab", 20)},
		}
		r.GPU = &schemas.GPU{
			Model: "AMD Instinct MI300X", Arch: "gfx942:sramecc+:xnack-", BusID: fmt.Sprintf("0000:%d5:00.0", i), UUID: fmt.Sprintf("%032x", w.node<<8+i),
			MemoryBytes: 192 << 30, FreeBytes: 191 << 30, CPUs: "0-47,96-143",
		}
	}
	if w.ranks.Rank == 0 {
		ranks[0].Contact = make([]byte, 128)
	}
	return ranks
}
