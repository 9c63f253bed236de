package runner

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"muster/runner/internal/cluster"
	"muster/runner/internal/record"
	"muster/runner/internal/resume"
	"muster/runner/internal/stage"
	"muster/runner/internal/units"
	"muster/runner/verdict"
	"muster/schemas"
)

// A stageRun is one stage in progress.
type stageRun struct {
	*run
	step
	out       *record.Stage
	needs     stage.Needs
	group     *cluster.Group
	preflight cluster.Preflight
	// places has each node's place in the group, by name.
	places map[string]int
}

// runStage takes a stage from its preflight to its verdict, and reports whether it has passed.
func (r *run) runStage(ctx context.Context, step step, out *record.Stage, othersFollow bool) bool {
	nodes, spares := r.nodes.take(step.NodeCount())
	s := &stageRun{run: r, step: step, out: out, needs: step.work.Needs(), places: map[string]int{}}
	s.group = r.cluster.Group(nodes, cluster.Settings{Config: step.Config, Needs: s.needs.Needs, LocalScript: step.LocalScript, TLSKey: step.TLSKey})
	for place, node := range nodes {
		s.places[node.Name] = place
	}
	out.Begin()
	out.Update(func(stage *schemas.Stage) {
		stage.Topology = step.topologyOn(len(nodes))
		stage.Spares = spares
	})

	err := s.execute(ctx)
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		out.Stop(err)
	}
	view := out.End(err == nil)
	r.progress.endStage(view)
	if !othersFollow {
		return view.Status == schemas.StagePassed
	}
	s.group.ReleaseRanks(ctx)
	if view.Status != schemas.StagePassed && step.Entry.OnFailure == schemas.OnFailureExclude {
		failed := verdict.FailedNodes(view)
		r.nodes.exclude(failed)
		out.Update(func(stage *schemas.Stage) { stage.Excluded = failed })
	}
	return view.Status == schemas.StagePassed
}

// execute returns an error if the stage as a whole cannot start or go on.
func (s *stageRun) execute(ctx context.Context) error {
	if len(s.group.Nodes) == 0 {
		return errors.New("no node is left, since earlier stages have excluded all")
	}
	if err := s.checkNodes(ctx); err != nil {
		return err
	}
	s.planUnits()
	if s.Ready != nil {
		s.Ready(*s.record.Snapshot())
	}
	for ctx.Err() == nil {
		round := s.nextRound()
		if len(round) == 0 {
			break
		}
		if err := s.runRound(ctx, round); err != nil {
			return err
		}
	}
	if comparer, ok := s.work.(stage.Comparer); ok && ctx.Err() == nil {
		comparer.Compare(s.out)
	}
	return nil
}

// checkNodes runs the preflight. Where units are independent, a node that fails it fails only its own.
func (s *stageRun) checkNodes(ctx context.Context) (err error) {
	s.progress.announce("checking the nodes")
	independent := s.Entry.Scope != schemas.ScopeCluster
	options := cluster.PreflightOptions{Override: s.needs.Override, Ranks: s.needs.FirstRanks, EachAlone: independent}
	lowered := ""
	if s.Task == TaskPerf {
		options.BeforeChecks = func() { lowered = s.lowerSizes() }
	}
	s.preflight, err = s.group.Preflight(ctx, options)
	if err != nil {
		return err
	}
	noteOnMemory(s.preflight.Checks, lowered)
	s.Observe(Event{Checked: true})
	canGoOn := s.preflight.Failure == nil || s.preflight.OthersPass && (independent || s.needs.ToleratesUnfit)
	environment := s.group.Environment()
	environment.TLS = canGoOn && s.group.Checks().Encrypted()

	var common schemas.Environment
	s.record.Update(func(run *schemas.Run) {
		s.describeCluster(run)
		if !s.hasEnvironment {
			run.Environment = environment
			s.hasEnvironment = true
		}
		common = run.Environment
	})
	s.out.Update(func(stage *schemas.Stage) {
		stage.Preflight = s.preflight.Checks
		if !reflect.DeepEqual(environment, common) {
			stage.Environment = &environment
		}
	})
	if !canGoOn {
		return &record.Fault{Message: "the preflight failed:\n" + s.preflight.Problems(), Failure: s.preflight.Failure}
	}
	return nil
}

// planUnits divides the nodes into units. In a resumed run, some have their results already.
func (s *stageRun) planUnits() {
	identities := map[string]schemas.Identity{}
	for _, node := range s.group.Nodes {
		if s.fit(node.Name) {
			identities[node.Name] = resume.IdentityOf(node.Inventory(), node.Info.Parts, node.Info.ScriptSHA256, node.Info.Vars)
		}
	}
	state := s.out.State()
	begun := slices.DeleteFunc(state.View().Units, func(unit schemas.Unit) bool { return unit.Progress == schemas.ProgressPending })
	planned := units.Plan(s.Entry, cluster.Configured(s.group.Nodes), begun)
	s.out.Replace(resume.Confirm(state, resume.Now{
		Attempt: s.record.AttemptNumber(), Units: s.withCases(planned), Identities: identities, Continues: s.needs.Continues,
	}))
}

func (s *stageRun) fit(name string) bool {
	_, unfit := s.preflight.Unfit[name]
	return !unfit
}

// nextRound returns units that still have work and share no node. It is empty when the stage is done.
func (s *stageRun) nextRound() []*record.Unit {
	var open []*record.Unit
	var states, done []schemas.Unit
	for _, unit := range s.out.Units() {
		if state := unit.State().Unit; state.Progress == schemas.ProgressComplete {
			done = append(done, state)
		} else {
			open = append(open, unit)
			states = append(states, state)
		}
	}
	if len(open) == 0 {
		usable := func(name string) bool { return s.fit(name) && s.group.Nodes[s.places[name]].Alive() }
		for _, state := range s.withCases(units.FollowUps(s.Entry, cluster.Configured(s.group.Nodes), done, usable)) {
			open = append(open, s.out.Add(state))
		}
		return open
	}
	var round []*record.Unit
	for _, i := range units.Disjoint(states) {
		round = append(round, open[i])
	}
	return round
}

// runRound runs units side by side. It returns the error of a unit only if that is the whole stage.
func (s *stageRun) runRound(ctx context.Context, round []*record.Unit) (stageErr error) {
	subsets := make([][]int, len(round))
	for i, unit := range round {
		for _, name := range unit.State().Nodes {
			subsets[i] = append(subsets[i], s.places[name])
		}
	}
	tracker := s.progress.beginRound(len(round))
	s.group.RunSubsets(subsets, func(i int, nodes *cluster.Group) {
		round[i].Begin()
		observer := s.progress.observer(tracker)
		err := s.runUnit(ctx, &stage.Unit{Nodes: nodes, Record: round[i], Preflight: s.preflight, Site: s.site(), Observer: observer})
		switch {
		case ctx.Err() != nil:
		case err != nil && s.Entry.Scope == schemas.ScopeCluster:
			stageErr = err
		default:
			observer.unitEnded(round[i].End(err))
		}
	})
	return stageErr
}

func (s *stageRun) runUnit(ctx context.Context, unit *stage.Unit) error {
	var fault record.Fault
	for _, node := range unit.Nodes.Nodes {
		if unfit, is := s.preflight.Unfit[node.Name]; is && !s.needs.ToleratesUnfit {
			fault.Message = record.JoinLines(fault.Message, node.Name+" failed the preflight: "+strings.Join(unfit.Findings, "; "))
			fault.Failure = unfit.Failure
		}
	}
	if fault.Failure != nil {
		return &fault
	}
	if err := s.Fits(len(unit.Nodes.Nodes)); err != nil {
		return err
	}
	return s.work.Run(ctx, unit)
}

func (r *run) site() stage.Site {
	var site stage.Site
	if r.Setup.Cluster != nil {
		site.Nodes = len(r.Setup.Cluster.Nodes)
	}
	if r.Setup.Exclusion != nil {
		site.Excluded = r.Setup.Exclusion.Nodes
	}
	return site
}
