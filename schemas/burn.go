package schemas

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Checks of a stage of kind burn, beside those that are named after its tests.
const (
	// CheckAllGPUs asks whether every GPU of the node was tested.
	CheckAllGPUs CheckName = "all_gpus"
	// CheckLimits holds the figures and the sensors to the config's limits.
	CheckLimits CheckName = "limits"
	// CheckThrottling asks whether heat or the power supply slowed a GPU in the burn-in.
	CheckThrottling CheckName = "throttling"
	// CheckFleetSpeed holds each GPU's figures to those of like GPUs.
	CheckFleetSpeed CheckName = "fleet_speed"
	// CheckFleetHash asks whether like GPUs have computed the same bits.
	CheckFleetHash CheckName = "fleet_hash"
)

// Burn is what a stage of kind burn has measured on one node.
type Burn struct {
	// The file and version of cuBLAS or rocBLAS.
	BLAS *Library `json:"blas,omitempty"`
	// In the order of the runtime's numbers for them.
	GPUs []BurnGPU `json:"gpus"`
	// The time for which every GPU has computed and compared products in the burn-in.
	BurnedIn Duration `json:"burned_in,omitempty"`
	// The course of the burn-in.
	Series *BurnSeries `json:"series,omitempty"`
}

// BurnGPU is what was measured on one GPU. A value is absent if its test did not run, or the GPU does not tell it.
type BurnGPU struct {
	Model  string `json:"model"`
	BusID  string `json:"bus_id"`
	Serial string `json:"serial,omitempty"`
	// The stage's methods say how each was measured.
	Figures map[BurnFigure]float64 `json:"figures,omitempty"`
	// The GB/s of a copy to each GPU of the node, where a direct copy is possible.
	PeerBW Numbers `json:"peer_bw,omitempty"`
	// The CRC-32 of the products of each type, which is the same on all sound GPUs of one model and library.
	Hashes map[GEMMType]string `json:"hashes,omitempty"`
	// The memory that the patterns have covered.
	TestedBytes Size `json:"tested_bytes,omitempty"`
	// The burn-in's products, each compared bit for bit.
	Products int64 `json:"products,omitempty"`
	// The time into the burn-in at which the slowest interval ended.
	SlowestAt Duration `json:"slowest_at,omitempty"`
	// The highest temperatures of the GPU and of its memory in the burn-in, in °C.
	MaxC       int `json:"max_c,omitempty"`
	MaxMemoryC int `json:"max_memory_c,omitempty"`
	// The number of intervals after the warm-up, and their mean power.
	Intervals   int     `json:"intervals,omitempty"`
	PowerW      float64 `json:"power_w,omitempty"`
	PowerLimitW int     `json:"power_limit_w,omitempty"`
	// Whether the GPU failed to tell, in some interval after the warm-up, why it was throttled.
	ThrottleUnknown bool `json:"throttle_unknown,omitempty"`
	// For each cause of throttling other than the power limit, the share of the time after the warm-up in which it was seen.
	Throttled map[string]float64 `json:"throttled,omitempty"`
}

// Label names a GPU so that it can be found and replaced. index is its place among the node's GPUs.
func (g BurnGPU) Label(index int) string {
	serial := "serial " + g.Serial
	if g.Serial == "" {
		serial = "serial unknown"
	}
	return fmt.Sprintf("GPU %d (%s, %s)", index, g.BusID, serial)
}

// BurnSeries divides a burn-in into equal spans, and has the extremes of each over all of a node's GPUs.
type BurnSeries struct {
	Span         Duration `json:"span"`
	TFLOPS       Band     `json:"tflops"`
	TemperatureC Band     `json:"temperature_c,omitzero"`
	PowerW       Band     `json:"power_w,omitzero"`
	ClockMHz     Band     `json:"clock_mhz,omitzero"`
	// The largest percentage of an interval in which a GPU was throttled by something other than its power limit.
	ThrottledPercent Numbers `json:"throttled_percent,omitempty"`
}

// Band has the lowest and the highest value of each span.
type Band struct {
	Low  Numbers `json:"low"`
	High Numbers `json:"high"`
}

// Numbers is a list of numbers with spaces between them, in which "-" stands for none.
// As an array it would take a line of run.json for each number.
type Numbers string

// FormatNumbers writes a list in which NaN stands for none. It is empty if the list has no number.
func FormatNumbers(values []float64) Numbers {
	texts := make([]string, len(values))
	known := false
	for i, value := range values {
		texts[i] = "-"
		if !math.IsNaN(value) {
			texts[i] = strconv.FormatFloat(value, 'f', -1, 64)
			known = true
		}
	}
	if !known {
		return ""
	}
	return Numbers(strings.Join(texts, " "))
}

// Values reads the list. Whatever is not a finite number gives NaN.
func (n Numbers) Values() []float64 {
	var values []float64
	for text := range strings.FieldsSeq(string(n)) {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(value, 0) {
			value = math.NaN()
		}
		values = append(values, value)
	}
	return values
}
