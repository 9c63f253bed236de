// Package convert turns the configs of ROCm CVS's main branch into one config of muster. It does no I/O.
//
// It follows what a file says. Every key is either carried over, or named in a note with the reason.
package convert

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/config"
)

// A File is one of CVS's configs, as [config.ReadTree] gives it.
type File struct {
	Name string
	Root *yaml.Node
}

// A Result is a converted config.
type Result struct {
	// Config is YAML that starts with the notes as comments.
	Config string
	// Notes says what is left to do, what differs from CVS, and what was not carried over.
	Notes string
}

// Files joins the files in one plan. Its error is a [config.Mistakes] with all that is wrong in them.
func Files(files []File) (Result, error) {
	var stages []stage
	var mistakes config.Mistakes
	var notes []string
	for _, file := range files {
		r := &reader{file: file.Name}
		stages = append(stages, r.stages(file.Root)...)
		slices.SortStableFunc(r.mistakes, func(a, b config.Mistake) int { return a.Line - b.Line })
		mistakes = append(mistakes, r.mistakes...)
		notes = append(notes, r.noteLines()...)
	}
	if len(mistakes) > 0 {
		return Result{}, mistakes
	}
	body, err := encode(planNode(stages))
	if err != nil {
		return Result{}, err
	}
	return Result{Config: comment(notes) + body, Notes: strings.Join(notes, "\n")}, nil
}

// stages converts one file, which has a section for the RCCL tests, one for the platform tests, or both.
func (r *reader) stages(root *yaml.Node) (stages []stage) {
	top := r.section(field{node: root, line: root.Line})
	host := top.take("host")
	rccl := top.take("rccl")
	switch {
	case len(r.mistakes) > 0:
		return nil
	case top.has("node_dict") || top.has("cluster"):
		r.failf(top.field, "this is a cluster file, which needs no conversion; give it to `muster run` with --cluster")
		return nil
	case !host.given() && !rccl.given():
		r.failf(top.field, "this file has neither the key `rccl` nor the key `host`; only CVS's RCCL and platform configs can be converted")
		return nil
	}
	if host.given() {
		stages = append(stages, r.auditStage(r.section(host)))
	}
	if rccl.given() {
		stages = append(stages, r.rcclStages(r.section(rccl))...)
	}
	r.noteUnreadKeys()
	return stages
}
