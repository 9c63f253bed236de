package burn

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"muster/runner/internal/check"
	"muster/schemas"
)

// A measurement is one figure of one GPU, or of one pair of them.
type measurement struct {
	figure schemas.BurnFigure
	// to is the destination of a copy between GPUs, and otherwise equals gpu.
	gpu, to int
	// value is NaN if it was not measured.
	value float64
}

func (m measurement) isKnown() bool { return !math.IsNaN(m.value) }

// measurementsOf lists every figure of every GPU and pair, whether it was measured or not.
func measurementsOf(gpus []schemas.BurnGPU) (all []measurement) {
	for _, figure := range schemas.BurnFigures() {
		for i, gpu := range gpus {
			if figure == schemas.FigurePeerCopy {
				all = append(all, copiesFrom(i, gpu, len(gpus))...)
				continue
			}
			value, known := gpu.Figures[figure]
			if !known {
				value = math.NaN()
			}
			all = append(all, measurement{figure, i, i, value})
		}
	}
	return all
}

func copiesFrom(index int, gpu schemas.BurnGPU, count int) (copies []measurement) {
	values := gpu.PeerBW.Values()
	for to := range count {
		m := measurement{schemas.FigurePeerCopy, index, to, math.NaN()}
		if to < len(values) {
			m.value = values[to]
		}
		if to != index {
			copies = append(copies, m)
		}
	}
	return copies
}

// A slowMeasurement is one that falls short of what is expected.
type slowMeasurement struct {
	measurement
	expected string
}

// shortfalls collects what a node's GPUs have missed, so that each GPU gets one finding.
type shortfalls []shortfall

type shortfall struct {
	gpu             int
	found, expected string
}

func (s *shortfalls) add(gpu int, found, expected string) {
	*s = append(*s, shortfall{gpu, found, expected})
}

// addSlow takes measurements of one figure. A slow copy counts against the end that
// has more slow copies, and each GPU's slowest stands for its others.
func (s *shortfalls) addSlow(slow []slowMeasurement, gpus []schemas.BurnGPU) {
	involved := map[int]int{}
	for _, m := range slow {
		involved[m.gpu]++
		involved[m.to]++
	}
	slices.SortStableFunc(slow, func(a, b slowMeasurement) int { return cmp.Compare(a.value, b.value) })
	named := map[int]bool{}
	for _, m := range slow {
		gpu, other, direction := m.gpu, m.to, "to"
		if involved[m.to] > involved[m.gpu] {
			gpu, other, direction = m.to, m.gpu, "from"
		}
		if named[gpu] {
			continue
		}
		named[gpu] = true
		found := fmt.Sprintf("%s %g %s", m.figure, m.value, m.figure.Unit())
		switch {
		case m.figure == schemas.FigureBurnIn:
			found += fmt.Sprintf(" after %v", gpus[gpu].SlowestAt)
		case m.figure == schemas.FigurePeerCopy && m.value == 0:
			found = fmt.Sprintf("no direct copy %s %s", direction, gpus[other].Label(other))
		case m.figure == schemas.FigurePeerCopy:
			found += fmt.Sprintf(" %s %s", direction, gpus[other].Label(other))
		}
		s.add(gpu, found, m.expected)
	}
}

// report words only a GPU's first few, since run.json has all figures and must stay small if a whole fleet fails.
func (s shortfalls) report(findings *check.Findings, node string, gpus []schemas.BurnGPU) {
	const mostWorded = 3
	for i, gpu := range gpus {
		own := slices.DeleteFunc(slices.Clone(s), func(missed shortfall) bool { return missed.gpu != i })
		if len(own) == 0 {
			continue
		}
		var texts []string
		for _, missed := range own[:min(len(own), mostWorded)] {
			texts = append(texts, fmt.Sprintf("%s, expected %s", missed.found, missed.expected))
		}
		if len(own) > mostWorded {
			texts = append(texts, fmt.Sprintf("and %d more", len(own)-mostWorded))
		}
		findings.Fail(schemas.Finding{
			Node: node, Subject: gpu.Label(i), Expected: own[0].expected, Found: own[0].found,
			Message: gpu.Label(i) + ": " + strings.Join(texts, "; "),
		})
	}
}
