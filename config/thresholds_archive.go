package config

import (
	"slices"

	"muster/schemas"
)

// LoadThresholds reads a thresholds file for the cases of an archived run. As
// in a config, it refuses a limit that none of them would be held to.
func LoadThresholds(path string, cases []schemas.Case) (schemas.Thresholds, error) {
	d := readDocument(path)
	thresholds := d.decodeThresholds(defaultPlaceholders())
	d.checkLimits("", thresholds, cases, func(at string, size schemas.Size, cases []schemas.Case) {
		var measured []schemas.Size
		for _, c := range cases {
			if c.Status != schemas.CasePassed && !c.FailedOnlyGates() {
				return // it may have been cut short of this size, which its gate will say
			}
			for _, row := range c.Metrics.Rows {
				if row.Size > 0 {
					measured = append(measured, row.RequestedSize)
				}
			}
		}
		if slices.Sort(measured); len(measured) > 0 {
			d.checkMeasured(at, size, measured)
		}
	})
	return thresholds, report([]*document{d})
}
