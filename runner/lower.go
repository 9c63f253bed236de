package runner

import (
	"fmt"
	"slices"

	"muster/runner/internal/cluster"
	"muster/runner/internal/node/workload/bench"
	"muster/runner/internal/resume"
	"muster/runner/internal/units"
	"muster/schemas"
)

// lowerSizes leaves out the sizes that do not fit in the free memory, as the vendors' tests do, and returns
// a note if it has. Only `muster perf` does that, since the sizes of a config are what a cluster is judged on.
func (s *stageRun) lowerSizes() string {
	const mebibyte = 1 << 20
	asked := s.Config.Run.LargestSize()
	room, known := s.group.Checks().LeastRoom()
	// Whoever ignores the check of the memory does not trust the figure.
	if !known || bench.ArenaBytes(asked) <= room.Bytes || slices.Contains(s.Config.Checks.Ignore, schemas.HealthCheck(schemas.CheckMemory)) {
		return ""
	}
	// A rank has two buffers of the largest size.
	fitting := room.Bytes / 2 / mebibyte * mebibyte
	for fitting > 0 && bench.ArenaBytes(fitting) > room.Bytes {
		fitting -= mebibyte
	}
	if fitting <= 0 {
		return ""
	}
	run := s.Config.Run
	run.StartSize, run.EndSize = min(run.StartSize, fitting), fitting
	s.setSizes(run.StartSize, run.LargestSize())
	return fmt.Sprintf("the largest size was lowered from %v to %v, since %s of %s has %v free",
		asked, run.LargestSize(), room.Place, room.Node, room.Free/mebibyte*mebibyte)
}

// setSizes changes the only stage of a run before its cases begin, and the record with it.
func (s *stageRun) setSizes(start, end schemas.Size) {
	s.Config.Run.StartSize, s.Config.Run.EndSize = start, end
	s.Cases = slices.Clone(s.Cases)
	for i := range s.Cases {
		s.Cases[i].Resolved.StartSize, s.Cases[i].Resolved.EndSize = start, end
	}
	s.work = kinds[s.Entry.Kind](s.Stage)
	s.needs = s.work.Needs()
	s.group.Config.Run.StartSize, s.group.Config.Run.EndSize = start, end
	s.group.Needs = s.needs.Needs

	s.record.Update(func(run *schemas.Run) { run.Config.Run.StartSize, run.Config.Run.EndSize = start, end })
	state := s.out.State()
	state.Stage.Settings = resume.SettingsOf(s.Recorded())
	state.Units = s.withCases(units.Plan(s.Entry, cluster.Configured(s.group.Nodes), nil))
	s.out.Replace(state)
}

func noteOnMemory(checks []schemas.Check, note string) {
	i := slices.IndexFunc(checks, func(c schemas.Check) bool { return c.Name == schemas.CheckMemory })
	if i >= 0 && note != "" {
		checks[i].Notes = append(checks[i].Notes, note)
	}
}
