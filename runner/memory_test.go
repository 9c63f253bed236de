package runner

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"muster/artifacts"
	"muster/config"
	"muster/runner/internal/launch"
	"muster/runner/internal/simulate"
	"muster/runner/verdict"
	"muster/schemas"
)

// The tests that use this file run whole plans on simulated workers, in memory and in simulated time.

// A memoryStore keeps the last save of a run.
type memoryStore struct {
	mutex sync.Mutex
	last  *schemas.Run
	// frozen says that the runner is taken to be dead, so that it saves no more.
	frozen bool
}

func (*memoryStore) RunID() string                             { return "in-memory" }
func (*memoryStore) RunFile() string                           { return "run.json" }
func (*memoryStore) AppendLog(string, []string) error          { return nil }
func (*memoryStore) AppendRaw(string, []schemas.RankRow) error { return nil }
func (s *memoryStore) SaveIncremental(run *schemas.Run) error  { return s.Save(run) }

func (s *memoryStore) Save(run *schemas.Run) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.frozen {
		s.last = run
	}
	return nil
}

func (s *memoryStore) freeze() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.frozen = true
}

// An attempt is one command on simulated nodes.
type attempt struct {
	setup  *config.Setup
	flags  config.Flags
	task   Task
	nodes  map[string]simulate.Node
	onCall func(simulate.Call) simulate.Fault
	resume *schemas.Run
	note   string
	// interruptAt and killAt are the times at which the run is sent a signal, if any.
	interruptAt, killAt time.Duration
	preflightOnly       bool
}

// workTime is how long a simulated node takes for one cycle.
const workTime = time.Second

// run returns run.json as a reader would find it.
func (a attempt) run(t *testing.T) *schemas.Run {
	t.Helper()
	a.flags.Kind = a.task.Kind()
	plan, err := a.setup.Plan(a.flags)
	noError(t, err)
	options := Options{Setup: a.setup, Plan: plan, Task: a.task, Note: a.note, PreflightOnly: a.preflightOnly, Observe: func(Event) {}}
	if a.resume != nil {
		options.Resume, err = Resumable(artifacts.Archive{Run: a.resume}, plan)
		noError(t, err)
	}

	store := &memoryStore{}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if a.interruptAt > 0 {
			defer time.AfterFunc(a.interruptAt, cancel).Stop()
		}
		if a.killAt > 0 {
			defer time.AfterFunc(a.killAt, func() {
				store.freeze()
				cancel()
			}).Stop()
		}
		launcher := &simulate.Launcher{Nodes: a.nodes, OnCall: a.onCall, WorkTime: workTime}
		_, err := newRun(options, store, func(launch.Options) launch.Launcher { return launcher }).execute(ctx, time.Now())
		noError(t, err)
	})

	text, err := json.Marshal(store.last)
	noError(t, err)
	var run schemas.Run
	noError(t, json.Unmarshal(text, &run))
	run.Integrity = schemas.IntegrityIntact
	equal(t, "the verdict that readers give", verdict.Conclude(&run).Status, run.Summary.OverallStatus)
	if strings.Contains(run.Error, "internal error") {
		t.Fatal(run.Error)
	}
	return &run
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s: %q lacks %q", what, text, part)
	}
}

// gated is a validation that a healthy simulated node meets, and a slow one misses.
const gated = "{profile: thresholds, tolerance: 0, thresholds: {all_reduce: {latency_us: {1M: 50}}}}"

// loadPlan loads a config with these stages, for nodes as a cluster file lists them. ranks is its num_ranks.
func loadPlan(t *testing.T, nodes, ranks string, stages ...string) *config.Setup {
	t.Helper()
	text := "rccl:\n  run: {num_ranks: " + ranks + ", ranks_per_node: 2, collectives: [all_reduce], sizes: [1M]}\n" +
		"  validation: " + gated + "\n  artifacts: {output_dir: runs}\n"
	if len(stages) > 0 {
		text += "  stages:\n  - " + strings.Join(stages, "\n  - ") + "\n"
	}
	clusterFile := filepath.Join(t.TempDir(), "cluster.yaml")
	noError(t, os.WriteFile(clusterFile, []byte("cluster: {nodes: ["+nodes+"]}"), 0o600))
	setup, err := config.Load(config.Sources{ConfigFile: "config.yaml", ConfigText: text, ClusterFile: clusterFile})
	noError(t, err)
	return setup
}

func stageOf(t *testing.T, run *schemas.Run, name string) schemas.StageView {
	t.Helper()
	for _, view := range run.StageViews() {
		if view.Name == name {
			return view
		}
	}
	t.Fatalf("the run has no stage %s", name)
	return schemas.StageView{}
}

// stagesOf words the stages' statuses, as in "a passed, b failed".
func stagesOf(run *schemas.Run) string {
	var texts []string
	for _, stage := range run.Stages {
		texts = append(texts, stage.Name+" "+string(stage.Status))
	}
	return strings.Join(texts, ", ")
}

// unitsOf words a stage's units, as in "n1+n2 passed, n3+n4 failed".
func unitsOf(view schemas.StageView) string {
	var texts []string
	for _, unit := range view.Units {
		texts = append(texts, strings.Join(unit.Nodes, "+")+" "+string(unit.Status))
	}
	return strings.Join(texts, ", ")
}
