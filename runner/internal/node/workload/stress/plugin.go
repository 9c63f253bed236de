package stress

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"muster/runner/internal/node/backend/netplugin"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
	"muster/schemas/words"
)

// A pluginSuite drives a net plugin between two ranks. In each case, each thread
// has a new connection to the same thread of the other rank, and one from it.
type pluginSuite struct {
	RankContext
	threadPool
	plugin    *netplugin.Plugin
	endpoints []*endpoint
	// loadError is kept, so that a large library is not searched again for every case.
	loadError error
	// physical counts the devices before any was fused.
	physical int
	// fused is made at most once, as the library does.
	fused *schemas.PluginDevice
}

func (s *pluginSuite) Do(request suite.Request) (result suite.Result, err error) {
	side := slices.Index(request.Plugin.Ranks, s.Rank)
	if side < 0 {
		return result, nil
	}
	peer := request.Plugin.Ranks[1-side]
	s.watch = s.watchCalls(request)
	switch {
	case request.Action == suite.Open:
		return s.open(request, peer)
	case request.Action == suite.ReadSchedulers:
		return s.readSchedulers(request)
	case request.Action == suite.Transfer && suite.AuditsLedger(request.Test):
		return s.auditLedgers(request)
	case request.Action == suite.Transfer:
		return s.runTraffic(request)
	}

	phase := schemas.PhaseInit
	if request.Action == suite.Close {
		phase = schemas.PhaseTeardown
	}
	s.Tracker.Enter(phase, 0)
	return result, s.atOnce(0, min(request.Threads, len(s.endpoints)), func(thread int) error {
		e := s.endpoints[thread]
		switch request.Action {
		case suite.ConnectBeforeAccept:
			return e.connectBeforeAccept(request.Contacts[peer][thread])
		case suite.Connect:
			return e.connect(request.Contacts[peer][thread], side == 0)
		default:
			return e.close()
		}
	})
}

// watchCalls gives up on a call that does not return. It does so before a peer
// gives up waiting, so that the cause is reported first.
func (s *pluginSuite) watchCalls(request suite.Request) func() error {
	limit := request.Timeout / 2
	if request.Test == schemas.TestConnect {
		limit = min(limit, 10*time.Second)
	}
	type observation struct {
		call  int64
		since time.Time
	}
	seen := map[int]observation{}
	return func() error {
		for thread, e := range s.endpoints {
			name, call := e.Inside()
			switch {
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
	first := len(s.endpoints)
	for thread := first; thread < threads; thread++ {
		caller, err := s.plugin.NewCaller()
		if err != nil {
			return err
		}
		s.endpoints = append(s.endpoints, &endpoint{Caller: caller, thread: thread, tracker: s.Tracker})
	}
	s.grow(threads)
	return s.inTurn(first, threads, func(thread int) (err error) {
		defer s.Tracker.Tick()
		e := s.endpoints[thread]
		// The library's own threads have the GPU current, whichever memory they use.
		if s.Backend != schemas.Host {
			e.gpuComm, err = s.MultiComm.NewThreadComm()
			if err != nil {
				return err
			}
		}
		err = e.Init(uint64(thread + 1))
		if err == nil && thread == 0 {
			s.physical, err = e.Devices()
		}
		return err
	})
}

func load(config schemas.PluginConfig) (*netplugin.Plugin, error) {
	path := strings.ReplaceAll(string(config.Path), "{home}", os.Getenv("HOME"))
	if config.Builtin != "" {
		return netplugin.LoadBuiltin(path, config.Builtin, config.Version)
	}
	return netplugin.Load(path, config.Version)
}

func (s *pluginSuite) open(request suite.Request, peer int) (result suite.Result, err error) {
	s.Tracker.Enter(schemas.PhaseInit, 0)
	if s.plugin == nil && s.loadError == nil {
		s.plugin, s.loadError = load(request.Plugin)
	}
	var unreachable *netplugin.UnreachableError
	if errors.As(s.loadError, &unreachable) {
		return suite.Result{Skip: unreachable.Error()}, nil
	}
	if s.plugin == nil {
		return suite.Result{Unloadable: s.loadError.Error()}, nil
	}
	if err := s.start(1); err != nil {
		return result, err
	}
	result.Plugin = &schemas.Plugin{Name: s.plugin.Name, Version: s.plugin.Version, Builtin: request.Plugin.Builtin != "", Devices: []schemas.PluginDevice{}}
	if suite.AuditsLedger(request.Test) && s.plugin.WhyNoLedger() != "" {
		result.Skip = s.plugin.WhyNoLedger()
		return result, nil
	}
	if request.Test == schemas.TestOutstandingRequests {
		result.Plugin.MaxRequests = s.plugin.MaxRequests()
	}
	err = s.inTurn(0, 1, func(int) error {
		if request.Test == schemas.TestProperties {
			return s.describeDevices(&result)
		}
		return s.chooseDevice(request, &result)
	})
	if err != nil || result.Skip != "" || request.Test == schemas.TestProperties {
		return result, err
	}

	if err := s.start(request.Threads); err != nil {
		return result, err
	}
	result.Contacts = make([][]byte, request.Threads)
	err = s.atOnce(0, request.Threads, func(thread int) (err error) {
		e := s.endpoints[thread]
		e.caseState = caseState{request: request, device: result.Plugin.Devices[0], rank: s.Rank, peer: peer}
		result.Contacts[thread], err = e.listen()
		return err
	})
	return result, err
}

func (s *pluginSuite) describeDevices(result *suite.Result) error {
	result.Flaws = s.plugin.Flaws()
	if s.physical < 1 {
		result.Flaws = append(result.Flaws, fmt.Sprintf("init succeeds, but there are %d devices", s.physical))
	}
	for index := range s.physical {
		device, flaws, err := s.endpoints[0].Properties(index)
		if err != nil {
			return fmt.Errorf("device %d: %w", index, err)
		}
		result.Plugin.Devices = append(result.Plugin.Devices, device)
		result.Flaws = append(result.Flaws, flaws...)
	}
	return nil
}

func (s *pluginSuite) chooseDevice(request suite.Request, result *suite.Result) (err error) {
	if suite.Fused(request.Test) {
		if s.fused == nil {
			result.Skip, err = s.fuse(request.Plugin.Fuse)
		}
		if s.fused != nil {
			result.Plugin.Devices = []schemas.PluginDevice{*s.fused}
		}
		return err
	}
	if request.Plugin.Device >= s.physical {
		return fmt.Errorf("plugin.device is %d, but the plugin has %s", request.Plugin.Device, words.Count(s.physical, "device"))
	}
	device, _, err := s.endpoints[0].Properties(request.Plugin.Device)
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
		return "", fmt.Errorf("plugin.fuse lists device %d, but the plugin has %s", slices.Max(members), words.Count(s.physical, "device"))
	}
	index, err := s.endpoints[0].Fuse(members)
	if err != nil && asked == nil {
		return fmt.Sprintf("devices 0 and 1 cannot be fused: %v; plugin.fuse names others", err), nil
	}
	if err != nil {
		return "", err
	}
	if index < 0 {
		return "", fmt.Errorf("the plugin's makeVDevice succeeds, but gives the device %d", index)
	}
	device, flaws, err := s.endpoints[0].Properties(index)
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

// runTraffic exchanges a test's batches. All threads start each batch together.
func (s *pluginSuite) runTraffic(request suite.Request) (result suite.Result, err error) {
	list := newBatchList(request, s.plugin.MaxRequests())
	err = s.onAllThreads(request, 0, func(e *endpoint) (err error) {
		e.persistent, err = e.register(list.span)
		return err
	})
	if err != nil {
		return result, err
	}
	for b := range list.batches {
		err := s.onAllThreads(request, b.groups[0][0].bytes, func(e *endpoint) error { return e.exchange(b) })
		if err != nil {
			return result, err
		}
	}
	for _, e := range s.endpoints[:request.Threads] {
		result.Add(e.counts)
		result.Skip = e.skipReason()
	}
	return result, nil
}

// onAllThreads runs work on all of a case's threads at the same time. bytes is the size that a failure names.
func (s *pluginSuite) onAllThreads(request suite.Request, bytes int, work func(*endpoint) error) error {
	s.Tracker.Enter(schemas.PhaseTimed, schemas.Size(bytes))
	s.Tracker.SetWaiting(true)
	return s.atOnce(0, request.Threads, func(thread int) error { return work(s.endpoints[thread]) })
}

func (s *pluginSuite) Close() error {
	return s.inTurn(0, len(s.endpoints), func(thread int) error { return s.endpoints[thread].Finalize() })
}
