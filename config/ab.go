package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"muster/schemas"
)

const (
	abPath  = "rccl.ab"
	gitPath = abPath + ".git"
)

// With 12 repeats, the rank test can reach a decision in a comparison of up to 13,000
// rows, and in one of 200 rows even if one repeat is an outlier.
const defaultRepeats = 12

// ABFlags are the settings of `muster ab` that change with each pull request. They win over the file's.
type ABFlags struct {
	Base, Head, BaselineSHA string
	Repeats                 int
}

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{7,64}$`)

func init() {
	kinds[schemas.KindAB] = stageKind{timesCollectives: true, commandOnly: true, sections: []string{"matrix", "validation"}, resolve: resolveAB}
}

func abDefaults() schemas.ABConfig {
	return schemas.ABConfig{
		Repeats: defaultRepeats, Sensitivity: schemas.DefaultSensitivity(),
		Git: schemas.GitConfig{Head: "HEAD", CacheDir: "{home}/.cache/muster/builds", Timeout: schemas.Duration(4 * time.Hour)},
	}
}

func checkAB(d *document, setup *Setup) {
	ab := &setup.Config.AB
	if !d.has(abPath) {
		*ab = schemas.ABConfig{}
		return
	}
	if !d.has(gitPath) {
		ab.Git = schemas.GitConfig{}
	}
	setup.SideScripts = map[schemas.Side]string{}
	for name, side := range map[schemas.Side]*schemas.SideConfig{schemas.Baseline: &ab.Baseline, schemas.Candidate: &ab.Candidate} {
		path := child(abPath, string(name))
		d.exclusive(path, "env_script", "env_script_local")
		setup.SideScripts[name] = d.readNamedFile(path+".env_script_local", &side.EnvScriptLocal)
		checkSide(d, path, *side, setup)
	}
	if ab.BaselineSHA != "" && !commitID.MatchString(ab.BaselineSHA) {
		d.failf(abPath+".baseline_sha", "%q is not a commit id; give at least 7 of its hexadecimal digits", ab.BaselineSHA)
	}
	for name, effect := range map[string]schemas.Effect{"small": ab.Sensitivity.Small, "large": ab.Sensitivity.Large} {
		if path := abPath + ".sensitivity." + name; d.sound(path) && effect.Flag > effect.RuleOut {
			d.failf(path, "flag is %v, which is more than the rule_out of %v; raise rule_out too", effect.Flag, effect.RuleOut)
		}
	}
	if d.has(gitPath) {
		checkGit(d, &ab.Git)
	}
}

// checkSide refuses what would silently be the same for both sides.
func checkSide(d *document, path string, side schemas.SideConfig, setup *Setup) {
	for _, name := range slices.Sorted(maps.Keys(side.Env)) {
		at := entry(d, path+".env", name)
		if strings.Contains(side.Env[name], schemas.BuildPlaceholder) && !d.has(gitPath) {
			d.failf(at, "has %s, but nothing is built; add ab.git, or write the path out", schemas.BuildPlaceholder)
		}
		if slices.ContainsFunc(setup.Cases, func(c schemas.Case) bool { _, set := c.Resolved.Env[name]; return set }) {
			d.failf(at, "the matrix sets %s too, and its value would replace this one on both sides; remove one", name)
		}
	}
	if setup.Cluster == nil || side.EnvScript == "" && side.EnvScriptLocal == "" {
		return
	}
	if i := slices.IndexFunc(setup.Cluster.Nodes, func(n schemas.Node) bool { return n.EnvScript != "" }); i >= 0 {
		d.failf(path, "has a script for all nodes, but %s has its own; give the side variables instead, which that script can read", setup.Cluster.Nodes[i].Name)
	}
}

func checkGit(d *document, git *schemas.GitConfig) {
	for key, missing := range map[string]bool{"repository": git.Repository == "", "build": strings.TrimSpace(git.Build) == ""} {
		if missing && d.sound(child(gitPath, key)) {
			d.failf(child(gitPath, key), "is required; add it")
		}
	}
	if git.Library != "" && !filepath.IsLocal(git.Library) {
		d.failf(gitPath+".library", "must lie inside the work tree; give it from the top, such as build/lib/libnccl.so")
	}
	d.localize(gitPath+".repository", &git.Repository, d.dir())
	d.localize(gitPath+".cache_dir", &git.CacheDir, d.dir())
}

// ForAB changes the setup to what [Setup.Plan] gives for `muster ab`.
func (s *Setup) ForAB(flags ABFlags) error {
	return s.resolveInPlace(Flags{Kind: schemas.KindAB, AB: flags})
}

// resolveAB applies the flags, and lists each case twice: the baseline's first, with the repeats as cycles.
func resolveAB(s *Stage, all Flags) error {
	if slices.ContainsFunc(s.Cases, func(c schemas.Case) bool { return c.Side != "" }) {
		return nil // The setup has been through ForAB.
	}
	flags := all.AB
	ab := &s.Config.AB
	run := &s.Config.Run
	switch {
	case s.SideScripts == nil:
		return errors.New("the config has no `ab` section; add one with `baseline` and `candidate`, or with `git` (see docs/guides/regression.md)")
	case flags.Base+flags.Head != "" && ab.Git.Repository == "":
		return errors.New("--base and --head name commits to build; add `git` to the config's `ab` section")
	case flags.BaselineSHA != "" && !commitID.MatchString(flags.BaselineSHA):
		return fmt.Errorf("--baseline-sha %q is not a commit id; give at least 7 of its hexadecimal digits", flags.BaselineSHA)
	}
	ab.Git.Base, ab.Git.Head = cmp.Or(flags.Base, ab.Git.Base), cmp.Or(flags.Head, ab.Git.Head)
	ab.BaselineSHA, ab.Repeats = cmp.Or(flags.BaselineSHA, ab.BaselineSHA), cmp.Or(flags.Repeats, ab.Repeats)
	run.Cycles, run.Duration = ab.Repeats, 0
	if rows := 4 * len(s.Cases) * len(run.Method().RequestedSizes()) * ab.Repeats; rows > maxRows {
		return fmt.Errorf("%d repeats of both sides give %d rows, and the limit is %d; use fewer cases, sizes or repeats", ab.Repeats, rows, maxRows)
	}

	var cases []schemas.Case
	for _, side := range []schemas.Side{schemas.Baseline, schemas.Candidate} {
		for _, c := range s.Cases {
			c.Side, c.CaseID = side, string(side)+"__"+c.CaseID
			c.Resolved.Cycles, c.Resolved.Duration = ab.Repeats, 0
			cases = append(cases, c)
		}
	}
	s.Cases = cases
	return nil
}
