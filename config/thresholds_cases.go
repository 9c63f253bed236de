package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"muster/schemas"
	"muster/schemas/words"
)

// A limitSource is a set of thresholds, with the document and the path at which they stand.
type limitSource struct {
	*document
	root       string
	thresholds schemas.Thresholds
	// guessedRanks says that the cases may run on other numbers of ranks than they name.
	guessedRanks bool
}

func (s limitSource) names() []schemas.CollectiveName { return slices.Sorted(maps.Keys(s.thresholds)) }

// pathOf takes an entry as [schemas.Thresholds.Pick] returns it.
func (s limitSource) pathOf(name schemas.CollectiveName, index int) string {
	path := entry(s.document, s.root, name)
	if index == schemas.OwnLimits {
		return path
	}
	return item(child(path, "cases"), index)
}

func (s limitSource) eachLimit(path string, limits schemas.Limits, visit func(path string, size schemas.Size, limit float64)) {
	for metric, bySize := range map[string]map[schemas.Size]float64{"bus_bw": limits.BusBW, "latency_us": limits.LatencyUS} {
		for size, limit := range bySize {
			visit(entry(s.document, child(path, metric), size), size, limit)
		}
	}
}

// checkForm finds the mistakes that do not depend on the cases.
func (s limitSource) checkForm() {
	seen := map[schemas.Collective]string{}
	for _, name := range s.names() {
		path := s.pathOf(name, schemas.OwnLimits)
		if other, taken := seen[name.Collective()]; taken {
			s.failf(path, "means the same as the key on line %d; merge the two", s.lines[other])
		}
		seen[name.Collective()] = path

		limits := s.thresholds[name]
		s.checkValues(path, limits)
		for i, own := range limits.Cases {
			at := s.pathOf(name, i)
			s.checkValues(at, schemas.Limits{BusBW: own.BusBW, LatencyUS: own.LatencyUS})
			s.checkSelection(at, own)
		}
	}
}

func (s limitSource) checkValues(path string, limits schemas.Limits) {
	if limits.Count()+len(limits.Cases) == 0 && s.sound(path) {
		s.failf(path, "has no limit; add `bus_bw` or `latency_us` with a size and its limit")
	}
	s.eachLimit(path, limits, func(at string, _ schemas.Size, limit float64) {
		if limit <= 0 && !s.tainted[at] {
			s.failf(at, "is %v, but a limit must be more than 0; correct it or remove it", limit)
		}
	})
}

// checkSelection refuses keys that would match more cases than they seem to.
func (s limitSource) checkSelection(path string, limits schemas.CaseLimits) {
	for key, empty := range map[string]bool{"stage": limits.Stage == "", "ranks": limits.Ranks == 0} {
		if at := child(path, key); empty && s.has(at) && s.sound(at) {
			s.failf(at, "matches nothing with this value; correct it, or remove it to match every case")
		}
	}
	for name := range limits.Env {
		if name.Secret() {
			at := entry(s.document, child(path, "env"), name)
			s.failf(at, "is taken for a secret, whose value run.json does not keep; choose the cases by another variable")
		}
	}
	if limits.MatchesAll() && s.sound(path) {
		s.failf(path, "does not say which cases it is for; add `stage`, `ranks`, `datatype`, `op`, `root` or `env`")
	}
}

// A limitUse is some limits, with the cases of one stage that are held to them.
type limitUse struct {
	path   string
	limits schemas.Limits
	cases  []schemas.LimitedCase
}

// assign gives each of a stage's cases its limits, and notes in uses which limits have found a case.
// Without cases, a mistake has left them in doubt, and no limit is taken for unused.
func (s limitSource) assign(cases []schemas.LimitedCase, uses *limitUses) []limitUse {
	var assigned []limitUse
	for _, name := range s.names() {
		if !s.sound(child(s.pathOf(name, schemas.OwnLimits), "cases")) {
			s.noteUses(name, nil, true, uses)
			continue
		}
		byEntry := map[int]limitUse{}
		for _, c := range cases {
			if c.Collective.Collective() != name.Collective() {
				continue
			}
			limits, index := s.thresholds.Pick(c)
			s.checkClaims(name, index, c)
			byEntry[index] = limitUse{path: s.pathOf(name, index), limits: limits, cases: append(byEntry[index].cases, c)}
		}
		s.noteUses(name, byEntry, len(cases) == 0, uses)
		for _, index := range slices.Sorted(maps.Keys(byEntry)) {
			// Two spellings of one collective are a mistake of their own, and only one of them is picked.
			if s.has(byEntry[index].path) && !s.broken[s.pathOf(name, schemas.OwnLimits)] {
				assigned = append(assigned, byEntry[index])
			}
		}
	}
	return assigned
}

// checkClaims refuses a case that two entries claim, or that lacks a limit only for the size of its unit.
func (s limitSource) checkClaims(name schemas.CollectiveName, picked int, c schemas.LimitedCase) {
	for i, other := range s.thresholds[name].Cases {
		at := s.pathOf(name, i)
		if i > picked && other.Matches(c) && !s.broken[at] {
			s.failf(at, "this and the entry on line %d both match %s%s; add a key that tells them apart",
				s.lines[s.pathOf(name, picked)], c.Key(), ofStage(c.Stage))
		}
	}
	list := child(s.pathOf(name, schemas.OwnLimits), "cases")
	if !s.guessedRanks && s.thresholds.OnlyForOtherRanks(c) && !s.broken[list] {
		s.failf(list, "%s%s runs on %s, but has limits only for other numbers of ranks; add an entry for it",
			c.Key(), ofStage(c.Stage), words.Count(c.Ranks, "rank"))
	}
}

func (s limitSource) noteUses(name schemas.CollectiveName, byEntry map[int]limitUse, inDoubt bool, uses *limitUses) {
	limits := s.thresholds[name]
	path := s.pathOf(name, schemas.OwnLimits)
	const never = ", so this would never be evaluated; "
	uses.note(s, path, inDoubt || len(byEntry) > 0, "no case runs "+string(name.Collective())+never+"run it too, or remove this")
	for metric, count := range map[string]int{"bus_bw": len(limits.BusBW), "latency_us": len(limits.LatencyUS)} {
		if count > 0 {
			used := inDoubt || len(byEntry[schemas.OwnLimits].cases) > 0
			uses.note(s, child(path, metric), used, "every case matches an entry of `cases`"+never+"remove it")
		}
	}
	for i, own := range limits.Cases {
		used := inDoubt || len(byEntry[i].cases) > 0 || s.guessedRanks && own.Ranks > 0
		uses.note(s, s.pathOf(name, i), used, "matches no case"+never+"correct it or remove it; `muster plan` lists the cases")
	}
}

// limitUses records, over all stages, which limits some case is held to.
type limitUses struct {
	notes map[limitPlace]*limitNote
	// withoutLimits names the stages whose profile needs limits, and that have none.
	withoutLimits []string
}

// A limitPlace is the same for all stages that share a limit through the top level, a file or a YAML alias.
type limitPlace struct {
	file string
	line int
	path string
}

type limitNote struct {
	document *document
	used     bool
	// message says what is wrong if no stage uses the limit.
	message string
}

func newLimitUses() *limitUses { return &limitUses{notes: map[limitPlace]*limitNote{}} }

func (u *limitUses) note(s limitSource, path string, used bool, message string) {
	place := limitPlace{file: s.file, line: s.lines[path], path: path}
	if u.notes[place] == nil {
		u.notes[place] = &limitNote{document: s.document, message: message}
	}
	u.notes[place].used = u.notes[place].used || used
}

// reportUnused records a mistake for each limit that no case is held to, and reports whether there is
// one. Those of inline thresholds go to config, since the documents of its stages are no longer looked at.
func (u *limitUses) reportUnused(config *document) (found bool) {
	places := slices.SortedFunc(maps.Keys(u.notes), func(a, b limitPlace) int {
		return cmp.Or(strings.Compare(a.file, b.file), a.line-b.line, strings.Compare(a.path, b.path))
	})
	for _, place := range places {
		note := u.notes[place]
		if note.used {
			continue
		}
		found = true
		d, path := note.document, place.path
		if d.file == config.file {
			d, path = config, config.pathAt(place)
		}
		// An unused collective is reported first, and stands for all that is under it.
		if d.sound(path) {
			d.failAt(place.line, path, "%s", note.message)
		}
	}
	return found
}

// pathAt gives the path that a config has for a key of one of its stages' documents.
func (d *document) pathAt(place limitPlace) string {
	if d.lines[place.path] == place.line {
		return place.path
	}
	for i := 0; d.has(item(stagesPath, i)); i++ {
		path := item(stagesPath, i) + strings.TrimPrefix(place.path, "rccl")
		if d.lines[path] == place.line {
			return path
		}
	}
	return place.path
}
