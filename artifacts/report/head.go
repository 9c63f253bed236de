package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	doc "muster/artifacts/report/internal/document"
	"muster/config/launcher"
	"muster/schemas"
	"muster/schemas/words"
)

// notices say what a reader would otherwise wrongly take the run to show.
func (v *view) notices() (notices []doc.Fact) {
	add := func(applies bool, label, text string) {
		if applies {
			notices = append(notices, doc.Fact{Label: label, Text: text})
		}
	}
	if v.Integrity == schemas.IntegrityUnsealed {
		notices = append(notices, unsealedNotice())
	}
	add(v.Backend == schemas.Host, "Host backend", "It moves host memory over TCP, so this run says nothing about "+v.beyondHost()+".")
	known := slices.DeleteFunc(each(v.Cluster.Nodes, func(n schemas.Inventory) string { return n.BootID }), func(id string) bool { return id == "" })
	machines := len(distinct(known))
	add(machines < len(known), "Shared machines", fmt.Sprintf("%d nodes are only %s, so the figures are not those of a cluster.", len(known), words.Count(machines, "machine")))
	if v.Imported != nil {
		add(true, "Imported", fmt.Sprintf("Another tool made these measurements, and muster read them from %s. It did not see the nodes.",
			words.Some(each(v.Imported.Files, func(f schemas.ImportedFile) string { return path.Base(f.Path) }), 3)))
	}
	if r := v.Rejudged; r != nil {
		add(true, "Judged again", fmt.Sprintf("These are the measurements of run %s, held to other thresholds on %s. That run's own status was %s.",
			r.RunID, moment(r.At), r.Status))
	}
	if e := v.Exclusion; e != nil && e.ShrunkFrom != nil {
		add(true, "The run shrank", fmt.Sprintf("The config asks for %s, but without %s it had %s.", words.Topology(*e.ShrunkFrom), hosts(e.Nodes), words.Topology(v.Topology)))
	} else if e != nil && len(e.Nodes) > 0 {
		add(true, "Nodes left out", fmt.Sprintf("This run did not test %s.%s", hosts(e.Nodes), when(len(e.Spares) > 0, " It used the spares "+hosts(e.Spares)+".")))
	}
	ignored := checkNames(filter(v.checks(), scopedCheck.wouldHaveFailed))
	add(len(ignored) > 0, "Findings were ignored", "The config ignores "+strings.Join(ignored, ", ")+", which would have failed.")
	for _, s := range v.parts {
		notices = append(notices, s.own(s.section.notices)...)
	}
	return notices
}

func unsealedNotice() doc.Fact {
	return doc.Fact{Label: "No checksum", Text: "The release that made these measurements wrote none, so an edit would not show."}
}

// beyondHost is what a run on the host backend has not used.
func (v *view) beyondHost() string {
	if slices.ContainsFunc(v.stages, func(s *stage) bool { return s.section.mayUseRDMA }) {
		return "GPUs"
	}
	return "GPUs or RDMA"
}

func moment(t time.Time) string { return when(!t.IsZero(), t.UTC().Format("2006-01-02 15:04:05 UTC")) }

func badIf(bad bool) doc.Tone { return doc.Tone(when(bad, string(doc.Bad))) }

func (v *view) seconds() float64 { return max(0, v.FinishedAt.Sub(v.StartedAt).Seconds()) }

func (v *view) facts() doc.Facts {
	started := doc.Fact{Label: "Started", Text: moment(v.StartedAt) + when(v.seconds() > 0, ", for "+doc.Elapsed(v.seconds()))}
	if v.Imported != nil {
		started = doc.Fact{Label: "Imported", Text: moment(v.StartedAt)}
	}
	across := func(read func(schemas.Inventory) string) string {
		return words.Some(distinct(slices.DeleteFunc(each(v.Cluster.Nodes, read), func(text string) bool { return text == "" })), 3)
	}
	gpus := across(gpuModels)
	facts := doc.Facts{
		started,
		{Label: "Nodes", Text: words.Some(words.Hosts(v.Cluster.SelectedNodes), 4)},
		{Label: "GPUs on a node", Text: gpus},
		{Label: "Backend", Text: joined(" ", string(v.Backend), across(func(n schemas.Inventory) string { return valueOf(n.Library).Version }))},
	}
	for _, fact := range launcher.Facts(v.Cluster) {
		facts = append(facts, doc.Fact{Label: fact.Label, Text: fact.Text})
	}
	return append(facts, doc.Facts{
		{Label: "Profile", Text: string(v.Config.Validation.Profile)},
		{Label: "Tool", Text: toolName(v.Tool)},
		{Label: "Checksum", Text: cmp.Or(v.Checksum, "none") + when(v.Altered(), ", but the file was altered")},
	}...)
}
