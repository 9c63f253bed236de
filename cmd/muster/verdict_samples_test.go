package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"muster/artifacts"
	"muster/schemas"
)

// A sample is a run that the real runner or the importer has made, with what is known of it.
// `go test ./runner -run TestSampleRuns -samples.write` makes the files in testdata/staged.
type sample struct {
	name string
	// resumes names the sample that this one resumes, which lies beside it.
	resumes string
	// sound names the healthy run of the same plan, if that is not the sample "sound".
	sound  string
	fault  stageFault
	ending ending
	// excluded is true if later stages ran without a node.
	excluded bool
	// slower is true if a comparison with the sound run must find a regression.
	slower bool
}

const importedSample = "imported"

func samples() []sample {
	passed := stageFault{status: schemas.RunPassed}
	missedGate := stageFault{status: schemas.RunFailed, onlyGate: true}
	faultyNode := func(name string) sample {
		return sample{name: name, sound: "sound-nodes", fault: stageFault{status: schemas.RunFailed}, ending: endedItself}
	}
	return []sample{
		{name: "slow", fault: missedGate, ending: endedItself, slower: true},
		{name: "excluded", fault: missedGate, ending: endedItself, excluded: true},
		{name: "lost", fault: stageFault{status: schemas.RunFailed}, ending: endedItself, excluded: true},
		{name: "killed", fault: passed, ending: endedByKill},
		{name: "repaired", resumes: "excluded", fault: passed, ending: endedItself},
		{name: "continued", resumes: "killed", fault: passed, ending: endedItself},
		faultyNode("bad-audit"), faultyNode("bad-burn"), faultyNode("bad-fabric"), faultyNode("bad-command"),
		{name: importedSample, fault: passed, ending: endedItself},
	}
}

func (s sample) recipe() recipe {
	return recipe{kinds: []schemas.StageKind{schemas.KindCollective}, fault: s.fault, ending: s.ending}
}

// saveSample saves the sample, the run that it resumes, and an older, sound one of the same plan.
func (h *history) saveSample() {
	if h.sample.name == importedSample {
		h.importLog("older/sound", 100)
		h.file = h.importLog("all", 101)
		return
	}
	h.saveStaged(cmp.Or(h.sample.sound, "sound"), "older/sound")
	if h.sample.resumes != "" {
		h.saveStaged(h.sample.resumes, "all")
	}
	h.file = h.saveStaged(h.sample.name, "all")
}

func (h *history) saveStaged(name, outputDir string) string {
	run, err := artifacts.Read(filepath.Join("testdata", "staged", name+".json"))
	h.must(err)
	dir, err := artifacts.Create(h.path(outputDir), run.StartedAt)
	h.must(err)
	run.Tool = tool()
	h.must(dir.Save(run))
	return dir.RunFile()
}

// importLog imports a table whose calls take about that many microseconds, and returns its run.json.
func (h *history) importLog(outputDir string, us float64) string {
	var text strings.Builder
	text.WriteString(`# nThread 1 nGpus 2 minBytes 1048576 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0
# Using devices
#  Rank  0 Group  0 Pid     11 on      node1 device  0 [0x01] Model X
#  Rank  1 Group  0 Pid     11 on      node1 device  1 [0x02] Model X
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
`)
	for cycle := range madeCycles {
		took := us + float64(cycle)/10
		half := fmt.Sprintf("%.1f %.2f %.2[2]f 0", took, float64(1<<20)/took/1e3)
		fmt.Fprintf(&text, "1048576 262144 float sum -1 %s %[1]s\n", half)
	}
	log := h.path(fmt.Sprint(us, ".log"))
	h.write(log, text.String()+"# Out of bounds values : 0 OK\n")
	lines := strings.Fields(h.exits(0, "import", log, "--collective", "all_reduce", "--output-dir", h.path(outputDir)))
	return lines[len(lines)-1]
}
