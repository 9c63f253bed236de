package stress

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A pluginSuite drives a net plugin between two ranks. In each case, each thread
// has a new connection to the same thread of the other rank, and one from it.
type pluginSuite struct {
	RankContext
	threadPool
	plugin *netplugin.Plugin
	ends   []*end
	// physical counts the devices before any was fused.
	physical int
	// fused is made at most once, as the library does.
	fused *schemas.PluginDevice
}

func (s *pluginSuite) Do(job suite.Job) (result suite.Result, err error) {
	side := slices.Index(job.Plugin.Ranks, s.Rank)
	if side < 0 {
		return result, nil
	}
	peer := job.Plugin.Ranks[1-side]
	s.watch = s.watchCalls(job)
	if job.Step == suite.Open {
		return s.open(job, peer)
	}
	if job.Step == suite.Move {
		return s.move(job)
	}

	phase := schemas.PhaseInit
	if job.Step == suite.Close {
		phase = schemas.PhaseTeardown
	}
	s.Tracker.Enter(phase, 0)
	return result, s.atOnce(0, min(job.Threads, len(s.ends)), func(thread int) error {
		switch e := s.ends[thread]; job.Step {
		case suite.ConnectBeforeAccept:
			return e.connectBeforeAccept(job.Contacts[peer][thread])
		case suite.Connect:
			return e.connect(job.Contacts[peer][thread], side == 0)
		default:
			return e.close()
		}
	})
}

// watchCalls gives up on a call that does not return. It does so before a peer
// gives up waiting, so that the cause is reported first.
func (s *pluginSuite) watchCalls(job suite.Job) func() error {
	limit := job.Timeout / 2
	if job.Test == schemas.TestConnect {
		limit = min(limit, 10*time.Second)
	}
	type observation struct {
		call  int64
		since time.Time
	}
	seen := map[int]observation{}
	return func() error {
		for thread, e := range s.ends {
			switch name, call := e.Inside(); {
			case name == "" || call != seen[thread].call:
				seen[thread] = observation{call, time.Now()}
			case time.Since(seen[thread].since) > limit:
				return onThread(thread, &Finding{Kind: schemas.FailureStall, text: fmt.Sprintf("the plugin's %s blocks: it has not returned for %v", name, limit)})
			}
		}
		return nil
	}
}

// start makes sure that so many threads are ready to call the plugin.
func (s *pluginSuite) start(threads int) error {
	first := len(s.ends)
	for thread := first; thread < threads; thread++ {
		caller, err := s.plugin.NewCaller()
		if err != nil {
			return err
		}
		s.ends = append(s.ends, &end{Caller: caller, thread: thread, tracker: s.Tracker})
	}
	s.grow(threads)
	return s.inTurn(first, threads, func(thread int) (err error) {
		defer s.Tracker.Tick()
		e := s.ends[thread]
		// The library's own threads have the GPU current, whichever memory they use.
		if s.Backend != schemas.Host {
			e.gpuComm, err = s.MultiComm.NewThreadComm()
			if err != nil {
				return err
			}
		}
		if err = e.Init(uint64(thread + 1)); err == nil && thread == 0 {
			s.physical, err = e.Devices()
		}
		return err
	})
}

func (s *pluginSuite) open(job suite.Job, peer int) (result suite.Result, err error) {
	s.Tracker.Enter(schemas.PhaseInit, 0)
	if s.plugin == nil {
		path := strings.ReplaceAll(string(job.Plugin.Path), "{home}", os.Getenv("HOME"))
		plugin, problem := netplugin.Load(path, job.Plugin.Version)
		if problem != nil {
			return suite.Result{Unloadable: problem.Error()}, nil
		}
		s.plugin = plugin
	}
	if err := s.start(1); err != nil {
		return result, err
	}
	result.Plugin = &schemas.Plugin{Name: s.plugin.Name, Version: s.plugin.Version, Devices: []schemas.PluginDevice{}}
	if job.Test == schemas.TestOutstandingRequests {
		result.Plugin.MaxRequests = s.plugin.MaxRequests()
	}
	err = s.inTurn(0, 1, func(int) error {
		if job.Test == schemas.TestProperties {
			return s.survey(&result)
		}
		return s.chooseDevice(job, &result)
	})
	if err != nil || result.Skip != "" || job.Test == schemas.TestProperties {
		return result, err
	}

	if err := s.start(job.Threads); err != nil {
		return result, err
	}
	result.Contacts = make([][]byte, job.Threads)
	err = s.atOnce(0, job.Threads, func(thread int) (err error) {
		e := s.ends[thread]
		e.caseState = caseState{job: job, device: result.Plugin.Devices[0], rank: s.Rank, peer: peer}
		result.Contacts[thread], err = e.listen()
		return err
	})
	return result, err
}

func (s *pluginSuite) survey(result *suite.Result) error {
	result.Flaws = s.plugin.Flaws()
	if s.physical < 1 {
		result.Flaws = append(result.Flaws, fmt.Sprintf("init succeeds, but there are %d devices", s.physical))
	}
	for index := range s.physical {
		device, flaws, err := s.ends[0].Properties(index)
		if err != nil {
			return fmt.Errorf("device %d: %w", index, err)
		}
		result.Plugin.Devices, result.Flaws = append(result.Plugin.Devices, device), append(result.Flaws, flaws...)
	}
	return nil
}

func (s *pluginSuite) chooseDevice(job suite.Job, result *suite.Result) (err error) {
	if suite.Fused(job.Test) {
		if s.fused == nil {
			result.Skip, err = s.fuse(job.Plugin.Fuse)
		}
		if s.fused != nil {
			result.Plugin.Devices = []schemas.PluginDevice{*s.fused}
		}
		return err
	}
	if job.Plugin.Device >= s.physical {
		return fmt.Errorf("plugin.device is %d, but the plugin has %d devices", job.Plugin.Device, s.physical)
	}
	device, _, err := s.ends[0].Properties(job.Plugin.Device)
	result.Plugin.Devices = []schemas.PluginDevice{device}
	return err
}

// fuse makes one device of several. A refusal is an error if the config named the devices, and otherwise a skip.
func (s *pluginSuite) fuse(asked []int) (skip string, err error) {
	members := asked
	if asked == nil {
		members = []int{0, 1}
	}
	switch {
	case !s.plugin.CanFuse():
		return fmt.Sprintf("the plugin has no makeVDevice in version %d", s.plugin.Version), nil
	case slices.Max(members) >= s.physical && asked == nil:
		return "the plugin has one device, so none to fuse it with", nil
	case slices.Max(members) >= s.physical:
		return "", fmt.Errorf("plugin.fuse lists device %d, but the plugin has %d devices", slices.Max(members), s.physical)
	}
	index, err := s.ends[0].Fuse(members)
	if err != nil && asked == nil {
		return fmt.Sprintf("devices 0 and 1 cannot be fused: %v; plugin.fuse names others", err), nil
	}
	if err != nil {
		return "", err
	}
	if index < 0 {
		return "", fmt.Errorf("the plugin's makeVDevice succeeds, but gives the device %d", index)
	}
	device, flaws, err := s.ends[0].Properties(index)
	if !slices.Equal(slices.Sorted(slices.Values(device.Members)), slices.Sorted(slices.Values(members))) {
		flaws = append(flaws, fmt.Sprintf("device %d was fused of %v, but its vProps list %v", index, members, device.Members))
	}
	if err == nil && flaws != nil {
		err = fmt.Errorf("the fused device is unsound: %s", strings.Join(flaws, "; "))
	}
	if err == nil {
		s.fused = &device
	}
	return "", err
}

// move goes through a test's script, with all threads starting each move together.
func (s *pluginSuite) move(job suite.Job) (result suite.Result, err error) {
	onAllThreads := func(size int, move func(*end) error) error {
		s.Tracker.Enter(schemas.PhaseTimed, schemas.Size(size))
		s.Tracker.SetWaiting(true)
		return s.atOnce(0, job.Threads, func(thread int) error { return move(s.ends[thread]) })
	}
	script := newScript(job, s.plugin.MaxRequests())
	if err := onAllThreads(0, func(e *end) (err error) { e.lasting, err = e.register(script.span); return err }); err != nil {
		return result, err
	}
	for b := range script.batches {
		if err := onAllThreads(b.groups[0][0].bytes, func(e *end) error { return e.play(b) }); err != nil {
			return result, err
		}
	}
	for _, e := range s.ends[:job.Threads] {
		result.Add(e.tally)
		result.Skip = e.shortfall()
	}
	return result, nil
}

func (s *pluginSuite) Close() error {
	return s.inTurn(0, len(s.ends), func(thread int) error { return s.ends[thread].Finalize() })
}
