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
	notices = append(notices, v.coverageNotices()...)
	add(v.Backend == schemas.Host, "Host backend", "It moves host memory over TCP, so this run says nothing about "+v.beyondHost()+".")
	bootIDs := v.reported(func(n schemas.Inventory) string { return n.BootID })
	machines := len(distinct(bootIDs))
	add(machines < len(bootIDs), "Shared machines",
		fmt.Sprintf("The %d nodes run on only %s, so the figures do not represent a real cluster.", len(bootIDs), words.Count(machines, "machine")))
	if v.Imported != nil {
		add(true, "Imported", fmt.Sprintf("Another tool made these measurements, and muster read them from %s. It did not see the nodes.",
			words.Some(each(v.Imported.Files, func(f schemas.ImportedFile) string { return path.Base(f.Path) }), 3)))
	}
	if r := v.Rejudged; r != nil {
		const format = "These are the measurements of run %s, judged against other thresholds on %s. The status of the original run was %s."
		add(true, "Judged again", fmt.Sprintf(format, r.RunID, moment(r.At), r.Status))
	}
	if e := v.Exclusion; e != nil && e.ShrunkFrom != nil {
		add(true, "The run shrank", fmt.Sprintf("The config asks for %s, but without %s it had %s.",
			words.Topology(*e.ShrunkFrom), words.Nodes(e.Nodes), words.Topology(v.Topology)))
	} else if e != nil && len(e.Nodes) > 0 {
		spares := when(len(e.Spares) > 0, " It used the spares "+words.Nodes(e.Spares)+".")
		add(true, "Nodes left out", fmt.Sprintf("This run did not test %s.%s", words.Nodes(e.Nodes), spares))
	}
	ignored := checkNames(filter(v.checks(), scopedCheck.wouldHaveFailed))
	add(len(ignored) > 0, "Findings were ignored", "The config ignores "+strings.Join(ignored, ", ")+", which would have failed.")
	return append(notices, v.stageNotices()...)
}

// stageNotices gives a notice once, however many stages have it.
func (v *view) stageNotices() []doc.Fact {
	type noticeOf struct {
		doc.Fact
		stage string
	}
	var all []noticeOf
	for _, s := range v.parts {
		for _, notice := range s.section.notices {
			all = append(all, noticeOf{notice, s.Name})
		}
	}
	return each(groupBy(all, func(n noticeOf) doc.Fact { return n.Fact }), func(same bucket[doc.Fact, noticeOf]) doc.Fact {
		notice := same.key
		stages := each(same.items, func(n noticeOf) string { return n.stage })
		notice.Label += when(v.staged(), " in "+strings.Join(stages, ", "))
		return notice
	})
}

// reported reads a fact of every node that has told it.
func (v *view) reported(read func(schemas.Inventory) string) []string {
	return filter(each(v.Cluster.Nodes, read), func(text string) bool { return text != "" })
}

func unsealedNotice() doc.Fact {
	return doc.Fact{Label: "No checksum", Text: "The release that made these measurements wrote no checksum, so an edit would not show."}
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
	if len(v.Attempts) > 0 {
		started = doc.Fact{Label: "Tested", Text: joined(" to ", moment(v.Attempts[0].StartedAt), moment(v.FinishedAt))}
	}
	across := func(read func(schemas.Inventory) string) string { return words.Some(distinct(v.reported(read)), 3) }
	gpus := across(gpuModels)
	facts := doc.Facts{
		started,
		{Label: "Nodes", Text: brief(words.Nodes(v.Cluster.SelectedNodes), 1)},
		{Label: "GPUs on a node", Text: gpus},
		{Label: "Backend", Text: joined(" ", string(v.Backend), across(func(n schemas.Inventory) string { return valueOf(n.Library).Version }))},
	}
	for _, fact := range launcher.Facts(v.Cluster) {
		facts = append(facts, doc.Fact{Label: fact.Label, Text: fact.Text})
	}
	return append(facts, doc.Facts{
		{Label: "Profile", Text: when(!v.staged(), string(v.stages[0].Config.Validation.Profile))},
		{Label: "Tool", Text: toolName(v.Tool)},
		{Label: "Note", Text: when(len(v.Attempts) == 0, v.Note)},
	}...)
}

func (v *view) checksumFact() doc.Fact {
	return doc.Fact{Label: "Checksum", Text: cmp.Or(v.Checksum, "none") + when(v.Altered(), ", but the file was altered")}
}
