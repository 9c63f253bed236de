package burn

import (
	"fmt"
	"slices"

	"muster/runner/internal/check"
	"muster/runner/internal/record"
	"muster/schemas"
	"muster/schemas/words"
)

const (
	// leastLinkShare is the share of the median below which a copy is slow wherever its GPUs sit.
	// Links of one node may differ by design, but one with half its lanes is below this.
	leastLinkShare = 0.6
	// leastNodesForPlaces is how many nodes it takes to tell what a link at some place should reach.
	leastNodesForPlaces = 3
)

// Compare holds each GPU to the others of its model. It replaces what an earlier attempt has concluded.
func (s burnStage) Compare(stage *record.Stage) {
	units := stage.Units()
	var nodes []*schemas.Burn
	for _, unit := range units {
		nodes = append(nodes, unit.State().Burn)
	}
	f := newFleet(nodes, s.config)
	for _, unit := range units {
		unit.Update(func(unit *schemas.Unit) {
			if unit.Burn == nil {
				return
			}
			for _, judged := range f.judge(*unit) {
				unit.Checks = withCheck(unit.Checks, judged)
			}
		})
	}
}

// A speedClass is the measurements that should be alike.
type speedClass struct {
	figure schemas.BurnFigure
	model  string
	// place, unless it is zero, narrows the class to one link of nodes with as many GPUs.
	place linkPlace
}

type linkPlace struct{ gpus, from, to int }

// A hashClass is the products that must have the same bits.
type hashClass struct {
	gemmType       schemas.GEMMType
	model, library string
}

// A fleetView has what is usual among all nodes.
type fleetView struct {
	config schemas.BurnConfig
	// speeds and gpuCounts are sorted.
	speeds    map[speedClass][]float64
	gpuCounts map[string][]int
	hashes    map[hashClass]map[string]int
}

func newFleet(nodes []*schemas.Burn, config schemas.BurnConfig) *fleetView {
	f := &fleetView{config: config, speeds: map[speedClass][]float64{}, gpuCounts: map[string][]int{}, hashes: map[hashClass]map[string]int{}}
	for _, node := range nodes {
		if node != nil && len(node.GPUs) > 0 {
			f.add(*node)
		}
	}
	for _, values := range f.speeds {
		slices.Sort(values)
	}
	for _, counts := range f.gpuCounts {
		slices.Sort(counts)
	}
	return f
}

func (f *fleetView) add(node schemas.Burn) {
	model := node.GPUs[0].Model
	f.gpuCounts[model] = append(f.gpuCounts[model], len(node.GPUs))
	for _, m := range measurementsOf(node.GPUs) {
		if !m.isKnown() {
			continue
		}
		whole, atPlace := classesOf(node, m)
		f.speeds[whole] = append(f.speeds[whole], m.value)
		if isLink(m.figure) {
			f.speeds[atPlace] = append(f.speeds[atPlace], m.value)
		}
	}
	for _, gpu := range node.GPUs {
		for gemmType, hash := range gpu.Hashes {
			class := hashClassOf(node, gpu, gemmType)
			if f.hashes[class] == nil {
				f.hashes[class] = map[string]int{}
			}
			f.hashes[class][hash]++
		}
	}
}

func isLink(figure schemas.BurnFigure) bool {
	return figure.Test() == schemas.BurnHostCopy || figure.Test() == schemas.BurnPeerCopy
}

func classesOf(node schemas.Burn, m measurement) (whole, atPlace speedClass) {
	whole = speedClass{figure: m.figure, model: node.GPUs[m.gpu].Model}
	atPlace = whole
	atPlace.place = linkPlace{len(node.GPUs), m.gpu, m.to}
	return whole, atPlace
}

func hashClassOf(node schemas.Burn, gpu schemas.BurnGPU, gemmType schemas.GEMMType) hashClass {
	class := hashClass{gemmType: gemmType, model: gpu.Model}
	if node.BLAS != nil {
		class.library = node.BLAS.Version + " " + node.BLAS.BuildID
	}
	return class
}

// upperMedian takes the greater of two middle values, so that of two GPUs the sound one sets the standard.
func upperMedian[T int | float64](sorted []T) T { return sorted[len(sorted)/2] }

func (f *fleetView) judge(unit schemas.Unit) []schemas.Check {
	name, node := unit.Nodes[0], *unit.Burn
	if len(node.GPUs) == 0 {
		return nil
	}
	// A test that has failed or was cut short says nothing of the copies that it lacks.
	triedAllPeers := slices.ContainsFunc(unit.Checks, func(c schemas.Check) bool {
		return c.Name == schemas.CheckName(schemas.BurnPeerCopy) && (c.Status == schemas.Passed || c.Inapplicable)
	})
	checks := []schemas.Check{f.judgeSpeed(name, node, triedAllPeers)}
	if f.config.Runs(schemas.BurnGEMM) || f.config.Runs(schemas.BurnIn) {
		checks = append(checks, f.judgeHashes(name, node))
	}
	return checks
}

func (f *fleetView) judgeSpeed(name string, node schemas.Burn, triedAllPeers bool) schemas.Check {
	var findings check.Findings
	// A GPU that has fallen off the bus has no speed at all, and nothing on its own node tells of it.
	if usual := upperMedian(f.gpuCounts[node.GPUs[0].Model]); len(node.GPUs) < usual && !f.config.AllowHiddenGPUs {
		findings.Fail(schemas.Finding{
			Node: name, Subject: "GPUs", Expected: fmt.Sprint(usual), Found: fmt.Sprint(len(node.GPUs)),
			Message: fmt.Sprintf("shows %s, but other nodes show %d; look for a missing GPU", words.Count(len(node.GPUs), "GPU"), usual),
		})
	}
	slow := map[schemas.BurnFigure][]slowMeasurement{}
	compared := false
	for _, m := range measurementsOf(node.GPUs) {
		whole, atPlace := classesOf(node, m)
		if !m.isKnown() && triedAllPeers && f.isUsualPeerLink(atPlace) {
			m.value = 0
		}
		if !m.isKnown() || len(f.speeds[whole]) < 2 {
			continue
		}
		compared = true
		if expected := f.expectation(m, whole, atPlace); expected != "" {
			slow[m.figure] = append(slow[m.figure], slowMeasurement{m, expected})
		}
	}
	var missed shortfalls
	for _, figure := range schemas.BurnFigures() {
		missed.addSlow(slow[figure], node.GPUs)
	}
	missed.report(&findings, name, node.GPUs)
	if !compared {
		findings.Unknownf(name, "no other GPU of its model has a figure to compare with")
	}
	return findings.Check(schemas.CheckFleetSpeed, "no GPU is slower than its peers")
}

// isUsualPeerLink reports whether most nodes can make a copy between two of their GPUs.
func (f *fleetView) isUsualPeerLink(link speedClass) bool {
	return link.figure == schemas.FigurePeerCopy && 2*len(f.speeds[link]) > len(f.gpuCounts[link.model])
}

// expectation words what a measurement falls short of. It is empty if the measurement is in line.
func (f *fleetView) expectation(m measurement, whole, atPlace speedClass) string {
	shortOf := func(class speedClass, share float64, of string) string {
		median := upperMedian(f.speeds[class])
		if m.value >= share*median {
			return ""
		}
		return fmt.Sprintf("at least %.4g%% of %s median, %g", 100*share, of, median)
	}
	share := 1 - f.config.FleetTolerance
	if !isLink(m.figure) {
		return shortOf(whole, share, "the fleet's")
	}
	if expected := shortOf(whole, min(share, leastLinkShare), "the fleet's"); expected != "" {
		return expected
	}
	if len(f.speeds[atPlace]) < leastNodesForPlaces {
		return ""
	}
	return shortOf(atPlace, share, "the same link's")
}

func (f *fleetView) judgeHashes(name string, node schemas.Burn) schemas.Check {
	var findings check.Findings
	var missed shortfalls
	for i, gpu := range node.GPUs {
		if len(gpu.Hashes) == 0 {
			findings.Unknownf(name, "no product was computed")
		}
		for _, gemmType := range schemas.GEMMTypes() {
			hash, known := gpu.Hashes[gemmType]
			if !known {
				continue
			}
			counts := f.hashes[hashClassOf(node, gpu, gemmType)]
			rival, rivals := commonestBeside(counts, hash)
			found := fmt.Sprintf("its %s products have the hash %s", gemmType, hash)
			switch {
			case rivals > counts[hash]:
				missed.add(i, found, fmt.Sprintf("%s as on %s", rival, words.Count(rivals, "other GPU")))
			case rivals == counts[hash]:
				missed.add(i, found, fmt.Sprintf("the same hash on all GPUs; equally many have %s, so either may be wrong", rival))
			case counts[hash] == 1:
				findings.Unknownf(name, "no other GPU has the same model and BLAS library, so its products were only spot-checked on the CPU")
			}
		}
	}
	missed.report(&findings, name, node.GPUs)
	return findings.Check(schemas.CheckFleetHash, "every GPU computed the same results as its peers")
}

// commonestBeside returns the most common hash other than one.
func commonestBeside(counts map[string]int, own string) (hash string, count int) {
	for other, n := range counts {
		if other != own && (n > count || n == count && other < hash) {
			hash, count = other, n
		}
	}
	return hash, count
}
