package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// WithoutResumed sorts out the runs that another of them resumes, and their judged copies. The
// later run holds all of their results that still count. An altered run stays, so that it is refused.
func WithoutResumed(runs []*schemas.Run) (current, resumed []*schemas.Run) {
	for _, run := range runs {
		id := originalOf(run).RunID
		isRun := func(attempt schemas.Attempt) bool {
			return attempt.RunID == id && attempt.StartedAt.Equal(run.StartedAt)
		}
		resumes := func(later *schemas.Run) bool {
			return later.AttemptNumber() > run.AttemptNumber() && slices.ContainsFunc(later.Attempts, isRun)
		}
		if !run.Altered() && slices.ContainsFunc(runs, resumes) {
			resumed = append(resumed, run)
		} else {
			current = append(current, run)
		}
	}
	return current, resumed
}

// ListedName is the name of a stage that a config lists. It is empty for a run of a config without stages.
func ListedName(run *schemas.Run, view schemas.StageView) string {
	if len(run.Config.Stages) == 0 && len(run.Stages) <= 1 {
		return ""
	}
	return view.Name
}

// A pool is like cases, which share their limits.
type pool struct {
	schemas.LimitedCase
	worst map[schemas.Size]schemas.Row
}

func (p *pool) String() string {
	if p.Stage == "" {
		return string(p.Collective.Collective())
	}
	return fmt.Sprintf("%s in stage %s", p.Collective.Collective(), p.Stage)
}

// pool sorts the runs' cases into pools, in the order in which they first appear.
func (d Derivation) pool(runs []*schemas.Run) ([]*pool, error) {
	var pools []*pool
	byKey := map[string]*pool{}
	firsts := map[string]*stageOfRun{}
	var firstOfAll *stageOfRun
	runs, _ = WithoutResumed(runs)
	for _, run := range runs {
		if err := fitToDerive(run); err != nil {
			return nil, fmt.Errorf("run %s %w", run.RunID, err)
		}
		for _, view := range PoolableStages(run) {
			stage := &stageOfRun{run: run, view: view, name: ListedName(run, view)}
			firstOfAll = cmp.Or(firstOfAll, stage)
			if (stage.name == "") != (firstOfAll.name == "") {
				return nil, fmt.Errorf("of %v and %v, only one is from a config with stages; derive their limits separately", firstOfAll, stage)
			}
			first := cmp.Or(firsts[stage.name], stage)
			firsts[stage.name] = first
			if err := stage.fitsWith(first); err != nil {
				return nil, err
			}
			for _, c := range view.Cases {
				limited := view.Limited(c)
				limited.Stage = stage.name
				key := fmt.Sprintf("%s\n%d\n%s", stage.name, limited.Ranks, c.Resolved.Key())
				if byKey[key] == nil {
					byKey[key] = &pool{LimitedCase: limited}
					pools = append(pools, byKey[key])
				}
				byKey[key].worst = worseOf(byKey[key].worst, slowestRows(c, d.PlacementOf(first.view)))
			}
		}
	}
	if len(pools) == 0 {
		return nil, errors.New("the runs hold no case")
	}
	return pools, nil
}

// rivals lists the other pools of the same stage and collective.
func (p *pool) rivals(all []*pool) []*pool {
	return slices.DeleteFunc(slices.Clone(all), func(other *pool) bool {
		return other == p || other.Stage != p.Stage || other.Collective.Collective() != p.Collective.Collective()
	})
}

// selection names the pool's stage, and only those of its other parameters in which a rival differs.
func (p *pool) selection(all []*pool) schemas.CaseLimits {
	entry := schemas.CaseLimits{Stage: p.Stage}
	env := schemas.Env{}
	for _, other := range p.rivals(all) {
		if other.Ranks != p.Ranks {
			entry.Ranks = p.Ranks
		}
		if other.DataType != p.DataType {
			entry.DataType = p.DataType
		}
		if other.Op != p.Op {
			entry.Op = p.Op
		}
		if !reflect.DeepEqual(other.Root, p.Root) {
			entry.Root = p.Root
		}
		for _, name := range differingVariables(p.Env, other.Env) {
			env[name] = p.Env[name]
		}
	}
	if len(env) > 0 {
		entry.Env = env
	}
	return entry
}

// differingVariables leaves out secrets, whose values are not on record.
func differingVariables(a, b schemas.Env) []schemas.Variable {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name schemas.Variable) bool { return a[name] == b[name] || name.Secret() })
}

// checkToldApart refuses unlike cases that the keys of an entry cannot tell apart.
func checkToldApart(pools []*pool) error {
	for _, p := range pools {
		entry := p.selection(pools)
		for _, other := range p.rivals(pools) {
			if entry.Matches(other.LimitedCase) {
				return fmt.Errorf("%v: limits cannot tell the case %q from %q; derive their limits separately", p, p.Key(), other.Key())
			}
		}
	}
	return nil
}

type stageOfRun struct {
	run  *schemas.Run
	view schemas.StageView
	// name is empty for a run of a config without stages.
	name string
}

func (s *stageOfRun) String() string {
	if s.name != "" {
		return fmt.Sprintf("stage %s of run %s", s.name, s.run.RunID)
	}
	return "run " + s.run.RunID
}

// fitsWith returns an error unless the stage's rows can share limits with those of the first stage of that name.
func (s *stageOfRun) fitsWith(first *stageOfRun) error {
	own, other := s.view.Topology, first.view.Topology
	// Nodes, pairs and racks are alike however many of them a run has.
	sameUnits := own == other || s.view.Scope != schemas.ScopeCluster && own.RanksPerNode == other.RanksPerNode
	switch {
	case own.NumRanks == 0:
		return fmt.Errorf("%v records no topology, or has several; import the files of each topology separately", s)
	case slices.ContainsFunc(s.view.Cases, func(c schemas.Case) bool { return c.Resolved.CPUTime }):
		return fmt.Errorf("%v has the times that the CPU took to launch the calls; measure it again without -C", s)
	case s.view.Scope != first.view.Scope:
		return fmt.Errorf("%v has the scope %s, but %v has %s; derive their limits separately", s, s.view.Scope, first, first.view.Scope)
	case s.pairing() != first.pairing():
		return fmt.Errorf("%v has %s, but %v has %s; derive their limits separately", s, s.pairing(), first, first.pairing())
	case !sameUnits || s.run.Backend != first.run.Backend:
		return fmt.Errorf("%v had %s on %s, but %v had %s on %s; limits apply to one topology and backend, so derive their limits separately",
			s, words.Topology(own), s.run.Backend, first, words.Topology(other), first.run.Backend)
	}
	for _, c := range s.view.Cases {
		if own, other := methodDifference(c.Resolved, first.view.Cases[0].Resolved); own != other {
			return fmt.Errorf("%v was measured with %s, but %v with %s; derive their limits separately", s, own, first, other)
		}
	}
	// The files of another tool do not say what its variables were.
	if s.run.Imported != nil || first.run.Imported != nil {
		return nil
	}
	for _, name := range differingVariables(s.variables(), first.variables()) {
		if bearsOnSpeed(name) {
			return fmt.Errorf("%v had %s=%q, but %v had %q; derive their limits separately", s, name, s.variables()[name], first, first.variables()[name])
		}
	}
	return nil
}

func (s *stageOfRun) pairing() string {
	entry, _ := s.run.Config.StageNamed(s.name)
	return "pairs " + cmp.Or(string(entry.Pairs), "of neighbours")
}

func (s *stageOfRun) variables() schemas.Env {
	return cmp.Or(s.view.Environment, &s.run.Environment).CapturedVars
}

// bearsOnSpeed is false for the variables that differ between two logins or jobs, or only say what is logged.
func bearsOnSpeed(name schemas.Variable) bool {
	text := string(name)
	return name != "PATH" && name != "LD_LIBRARY_PATH" && !strings.HasSuffix(text, "_VISIBLE_DEVICES") && !strings.Contains(text, "_DEBUG")
}

// methodDifference words the first setting of the measurement in which two cases differ. Both are empty if there is none.
func methodDifference(a, b schemas.Resolved) (own, other string) {
	settings := func(r schemas.Resolved) []string {
		return []string{
			"split " + cmp.Or(string(r.Split), "none"),
			"graph_launches " + strconv.Itoa(r.GraphLaunches),
			"register " + string(cmp.Or(r.Register, schemas.RegisterNone)),
			"average " + string(cmp.Or(r.Average, schemas.AverageMean)),
			"check_every_call " + strconv.FormatBool(r.CheckEveryCall),
			"iterations " + strconv.Itoa(r.Iterations),
		}
	}
	if a.Iterations == 0 || b.Iterations == 0 {
		a.Iterations = b.Iterations // An imported file may not say.
	}
	others := settings(b)
	for i, setting := range settings(a) {
		if setting != others[i] {
			return setting, others[i]
		}
	}
	return "", ""
}
