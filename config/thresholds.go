package config

import (
	"maps"
	"slices"

	"muster/schemas"
)

// checkThresholds reads thresholds_file, if there is one, and returns its document.
func checkThresholds(d *document, setup *Setup, names placeholders) (fileDoc *document) {
	const inlinePath, filePath = validationPath + ".thresholds", validationPath + ".thresholds_file"
	validation := &setup.Config.Validation
	inline, fromFile := len(validation.Thresholds) > 0, validation.ThresholdsFile != ""

	given := inlinePath
	if fromFile {
		given = filePath
	}
	switch {
	case inline && fromFile:
		d.exclusive(validationPath, "thresholds", "thresholds_file")
		return nil
	case !d.sound(validationPath + ".profile"):
	case validation.Profile.Gated() && !inline && !fromFile && d.sound(inlinePath, filePath):
		d.failf(validationPath+".profile", "%s needs limits; add `thresholds` or `thresholds_file`, or use profile smoke", validation.Profile)
	case !validation.Profile.Gated() && (inline || fromFile):
		d.failf(given, "profile %s would not apply these; use profile thresholds or strict, or remove them", validation.Profile)
		return nil
	}
	ranks := d.groupSize(setup.Config.Run)
	if !fromFile {
		d.checkPlannedLimits(inlinePath, setup, ranks)
		return nil
	}

	text := d.readNamedFile(filePath, &validation.ThresholdsFile)
	if !d.sound(filePath) {
		return nil
	}
	fileDoc = newDocument(string(validation.ThresholdsFile))
	fileDoc.parse(text)
	validation.Thresholds = fileDoc.decodeThresholds(names)
	fileDoc.checkPlannedLimits("", setup, ranks)
	return fileDoc
}

// decodeThresholds reads a document that holds nothing else.
func (d *document) decodeThresholds(names placeholders) (thresholds schemas.Thresholds) {
	if d.root == nil {
		return nil
	}
	if d.decode(&thresholds, names); len(thresholds) == 0 && len(d.problems) == 0 {
		d.failf("", "has no thresholds; add one, such as `all_reduce: {bus_bw: {16G: 350}}`")
	}
	return thresholds
}

func (d *document) checkPlannedLimits(root string, setup *Setup, ranks int) {
	d.checkLimits(root, setup.Config.Validation.Thresholds, setup.Cases, func(path string, size schemas.Size, cases []schemas.Case) {
		if !d.checkMeasured(path, size, setup.Config.Run.Method().RequestedSizes()) {
			return
		}
		for _, c := range cases {
			if rounded, _ := c.Resolved.Collective.Collective().Extent(size, c.Resolved.DataType, ranks); rounded == 0 {
				d.failf(path, "%v rounds down to 0 bytes on %d ranks, which would show nothing; gate a larger size", size, ranks)
				return
			}
		}
	})
}

// checkLimits refuses a limit that could not fail, or that no case would be held
// to. checkSize gets each gated size, with the cases of its collective.
func (d *document) checkLimits(root string, thresholds schemas.Thresholds, all []schemas.Case, checkSize func(string, schemas.Size, []schemas.Case)) {
	seen := map[schemas.Collective]string{}
	for _, name := range slices.Sorted(maps.Keys(thresholds)) {
		path, limits, collective := entry(d, root, name), thresholds[name], name.Collective()
		if other, taken := seen[collective]; taken {
			d.failf(path, "means the same as the key on line %d; merge the two", d.lines[other])
		}
		seen[collective] = path
		if len(limits.BusBW)+len(limits.LatencyUS) == 0 && d.sound(path) {
			d.failf(path, "has no limit; add `bus_bw` or `latency_us` with a size and its limit")
		}

		cases := slices.DeleteFunc(slices.Clone(all), func(c schemas.Case) bool {
			return c.Resolved.Collective.Collective() != collective
		})
		if len(cases) == 0 && len(all) > 0 {
			d.failf(path, "no case runs %s, so this would never be evaluated; run it too, or remove this", collective)
		}
		for metric, bySize := range map[string]map[schemas.Size]float64{"bus_bw": limits.BusBW, "latency_us": limits.LatencyUS} {
			for size, limit := range bySize {
				at := entry(d, child(path, metric), size)
				if limit <= 0 && !d.tainted[at] {
					d.failf(at, "is %v, but a limit must be more than 0; correct it or remove it", limit)
				}
				if len(cases) > 0 {
					checkSize(at, size, cases)
				}
			}
		}
	}
}

// checkMeasured refuses a size that is none of the ascending sizes.
func (d *document) checkMeasured(path string, size schemas.Size, sizes []schemas.Size) bool {
	index, planned := slices.BinarySearch(sizes, size)
	if !planned {
		if index == len(sizes) || index > 0 && size-sizes[index-1] < sizes[index]-size {
			index--
		}
		d.failf(path, "no case measures %v, so this would never be evaluated; the nearest planned size is %v", size, sizes[index])
	}
	return planned
}
