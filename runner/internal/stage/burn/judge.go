package burn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"muster/runner/internal/check"
	"muster/schemas"
	"muster/schemas/words"
)

// allGPUs holds the GPUs that the runtime shows to those that the node has.
func (n *nodeRun) allGPUs() schemas.Check {
	// The partitions of one GPU differ only in the function, which ends the bus id.
	slotOf := func(busID string) string {
		slot, _, _ := strings.Cut(busID, ".")
		return slot
	}
	tested := map[string]bool{}
	for _, gpu := range n.ledger.gpus {
		// The runtime shows a process only one MIG instance, which is a part of its GPU.
		tested[slotOf(gpu.BusID)] = !strings.Contains(gpu.Model, " MIG ")
	}
	var left []string
	for _, busID := range n.descriptions[0].Installed {
		if !tested[slotOf(busID)] {
			left = append(left, busID)
		}
	}

	result := schemas.Check{Name: schemas.CheckAllGPUs, Status: schemas.Passed, Reason: words.Count(len(n.ledger.gpus), "GPU")}
	shown := n.unit.Nodes.Nodes[0].Ranks[0].GPUCount
	switch {
	case shown > len(n.ledger.gpus):
		result.Status = schemas.NotChecked
		result.Reason = fmt.Sprintf("the runtime now shows %d GPUs, but the node has only %s", shown, words.Count(len(n.ledger.gpus), "rank"))
	case len(left) > 0 && n.config.AllowHiddenGPUs:
		result.Status = schemas.NotChecked
		result.Ignored = true
		result.Reason = "not tested, as allow_hidden_gpus permits: " + strings.Join(left, ", ")
	case len(left) > 0:
		result.Status = schemas.NotChecked
		result.Reason = fmt.Sprintf("not tested, since the runtime hides them or shows only a part: %s; look for a *_VISIBLE_DEVICES variable "+
			"or MIG, run `muster audit`, or set burn.allow_hidden_gpus", strings.Join(left, ", "))
	}
	return result
}

// judge makes the checks that need all of the node's figures.
func (n *nodeRun) judge() (checks []schemas.Check) {
	gpus := n.ledger.recorded()
	c := n.config
	if n.ledger.burnedIn > 0 {
		checks = append(checks, n.throttling(gpus))
	}
	if len(c.Limits) > 0 || c.MaxTemperatureC > 0 || c.MaxMemoryTemperatureC > 0 || c.MinPowerShare > 0 {
		checks = append(checks, limits(n.name, gpus, c))
	}
	return checks
}

func (n *nodeRun) throttling(gpus []schemas.BurnGPU) schemas.Check {
	var findings check.Findings
	var missed shortfalls
	for i, gpu := range gpus {
		if gpu.ThrottleUnknown {
			findings.Unknownf(n.name, "%s", cmp.Or(n.descriptions[i].NoSensors, "the GPUs do not report why they are throttled"))
		}
		for _, cause := range slices.Sorted(maps.Keys(gpu.Throttled)) {
			share := gpu.Throttled[cause]
			found := fmt.Sprintf("throttled (%s) for %.3g%% of the time", cause, 100*share)
			if share > n.config.MaxThrottledShare {
				missed.add(i, found, fmt.Sprintf("at most %.4g%%", 100*n.config.MaxThrottledShare))
			} else {
				findings.Notef(n.name, "%s was %s", gpu.Label(i), found)
			}
		}
	}
	missed.report(&findings, n.name, gpus)
	return findings.Check(schemas.CheckThrottling, "neither heat nor the power supply slowed a GPU")
}

func limits(node string, gpus []schemas.BurnGPU, c schemas.BurnConfig) schemas.Check {
	var findings check.Findings
	var missed shortfalls
	all := measurementsOf(gpus)
	for _, figure := range schemas.BurnFigures() {
		limit, isLimited := c.Limits[figure]
		if !isLimited {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(all), func(m measurement) bool { return m.figure != figure })
		if len(own) == 0 || slices.ContainsFunc(own, func(m measurement) bool { return !m.isKnown() }) {
			findings.Unknownf(node, "%s has a limit, but was not measured everywhere", figure)
		}
		expected := fmt.Sprintf("at least %g", limit)
		if c.Tolerance > 0 {
			expected += fmt.Sprintf(" less %.4g%%", 100*c.Tolerance)
		}
		var slow []slowMeasurement
		for _, m := range own {
			if m.isKnown() && m.value < limit*(1-c.Tolerance) {
				slow = append(slow, slowMeasurement{m, expected})
			}
		}
		missed.addSlow(slow, gpus)
	}
	for i, gpu := range gpus {
		if unread := sensorLimits(i, gpu, c, &missed); unread != "" {
			findings.Unknownf(node, "%s has a limit, but the GPUs do not report it", unread)
		}
	}
	missed.report(&findings, node, gpus)
	return findings.Check(schemas.CheckLimits, "every GPU meets every limit")
}

// sensorLimits returns the name of a sensor that has a limit and no value, if there is one.
func sensorLimits(index int, gpu schemas.BurnGPU, c schemas.BurnConfig, missed *shortfalls) (unread string) {
	for _, sensor := range []struct {
		name         string
		value, limit int
	}{{"temperature", gpu.MaxC, c.MaxTemperatureC}, {"memory temperature", gpu.MaxMemoryC, c.MaxMemoryTemperatureC}} {
		switch {
		case sensor.limit == 0:
		case sensor.value == 0:
			unread = "the " + sensor.name
		case sensor.value > sensor.limit:
			missed.add(index, fmt.Sprintf("%s %d °C", sensor.name, sensor.value), fmt.Sprintf("at most %d", sensor.limit))
		}
	}
	switch {
	case c.MinPowerShare == 0:
	case gpu.PowerW == 0 || gpu.PowerLimitW == 0:
		unread = "the power"
	case gpu.PowerW < c.MinPowerShare*float64(gpu.PowerLimitW):
		missed.add(index, fmt.Sprintf("power %g W", gpu.PowerW), fmt.Sprintf("at least %.4g%% of %d", 100*c.MinPowerShare, gpu.PowerLimitW))
	}
	return unread
}
