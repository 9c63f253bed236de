package burn

import (
	"cmp"
	"os"

	"muster/runner/internal/node/gpuinfo"
)

// Readings sums up a GPU's sensors over an interval. A value is 0 if the GPU does not show it.
type Readings struct {
	// The temperatures are the highest, and the others are means.
	TemperatureC, MemoryTemperatureC float64 `json:",omitempty"`
	PowerW, ClockMHz                 float64 `json:",omitempty"`
	// ThrottleSamples counts the samples that tell of throttling. Throttled counts those with each cause but the power limit.
	ThrottleSamples int            `json:",omitempty"`
	Throttled       map[string]int `json:",omitempty"`

	powerSamples, clockSamples int
}

func (t *tester) openSensors(description *Description) {
	system := gpuinfo.NewSystem(os.DirFS("/"))
	if t.rank == 0 {
		for _, installed := range system.GPUs(os.Getenv) {
			description.Installed = append(description.Installed, installed.BusID)
		}
	}
	device, err := system.Open(t.stream.Info.BusID)
	if err != nil {
		description.NoSensors = err.Error()
		return
	}
	t.sensors = device
	identity := device.Identity()
	description.Serial = cmp.Or(identity.Serial, identity.UUID)
	description.PowerLimitW = device.Sensors().PowerLimitW
}

func (t *tester) sample(into *Readings) {
	if t.sensors != nil {
		into.add(t.sensors.Sensors())
	}
}

func (r *Readings) add(s gpuinfo.Sensors) {
	r.TemperatureC = max(r.TemperatureC, s.TemperatureC)
	r.MemoryTemperatureC = max(r.MemoryTemperatureC, s.MemoryTemperatureC)
	addToMean(&r.PowerW, &r.powerSamples, s.PowerW)
	addToMean(&r.ClockMHz, &r.clockSamples, s.ClockMHz)
	if !s.ThrottleKnown {
		return
	}
	r.ThrottleSamples++
	for _, cause := range s.Throttle.Abnormal().Names() {
		if r.Throttled == nil {
			r.Throttled = map[string]int{}
		}
		r.Throttled[cause]++
	}
}

// addToMean leaves out a reading that has failed.
func addToMean(mean *float64, count *int, value float64) {
	if value > 0 {
		*count++
		*mean += (value - *mean) / float64(*count)
	}
}
