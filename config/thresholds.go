package config

import (
	"slices"

	"muster/schemas"
	"muster/schemas/words"
)

const (
	thresholdsPath     = validationPath + ".thresholds"
	thresholdsFilePath = validationPath + ".thresholds_file"
)

// checkThresholds checks the limits against the cases of one stage, and leaves the stage only
// those that it is held to. It reads thresholds_file, if there is one, and returns its document.
func (l loader) checkThresholds(d *document, setup *Setup, entry schemas.StageConfig, unitRanks []int) (fileDoc *document) {
	validation := &setup.Config.Validation
	if !checkProfile(d, *validation) {
		return nil
	}
	source := limitSource{document: d, root: thresholdsPath, thresholds: validation.Thresholds}
	if validation.ThresholdsFile != "" {
		text := d.readNamedFile(thresholdsFilePath, &validation.ThresholdsFile)
		if !d.sound(thresholdsFilePath) {
			return nil
		}
		fileDoc = newDocument(string(validation.ThresholdsFile))
		fileDoc.parse(text)
		source = limitSource{document: fileDoc, thresholds: fileDoc.decodeThresholds(l.names)}
	}
	if len(source.thresholds) == 0 {
		return fileDoc
	}
	source.checkForm()

	// Without a cluster, `muster validate` cannot know how large a rack or the whole cluster is.
	sizeUnknown := entry.Scope == schemas.ScopeRack || entry.Scope == schemas.ScopeCluster && setup.allNodes
	source.guessedRanks = sizeUnknown && setup.Cluster == nil && !l.sources.Local
	var cases []schemas.LimitedCase
	for _, ranks := range unitRanks {
		for _, c := range setup.Cases {
			cases = append(cases, schemas.LimitedCase{Resolved: c.Resolved, Stage: entry.Name, Ranks: ranks})
		}
	}
	for _, use := range source.assign(cases, l.limits) {
		source.checkPlannedSizes(use, setup.Config.Run, d)
	}
	validation.Thresholds = source.thresholds.Narrow(cases)

	gatesCases := entry.Kind == schemas.KindCollective || entry.Kind == schemas.KindAB
	sound := d.sound(thresholdsPath) && (fileDoc == nil || len(fileDoc.problems) == 0)
	if len(validation.Thresholds) == 0 && len(cases) > 0 && sound && !source.guessedRanks {
		if gatesCases {
			l.limits.withoutLimits = append(l.limits.withoutLimits, entry.Name)
		} else {
			// A diagnosis needs no threshold. Without any, its recorded settings must not ask for one.
			validation.Profile = schemas.ProfileSmoke
			validation.ThresholdsFile = ""
		}
	}
	return fileDoc
}

// checkProfile reports whether the profile and the way that limits are given fit each other well enough to go on.
func checkProfile(d *document, validation schemas.ValidationConfig) bool {
	inline := len(validation.Thresholds) > 0
	fromFile := validation.ThresholdsFile != ""
	given := thresholdsPath
	if fromFile {
		given = thresholdsFilePath
	}
	switch {
	case inline && fromFile:
		d.exclusive(validationPath, "thresholds", "thresholds_file")
		return false
	case !d.sound(validationPath + ".profile"):
	case validation.Profile.Gated() && !inline && !fromFile && d.sound(thresholdsPath, thresholdsFilePath):
		d.failf(validationPath+".profile", "%s needs limits; add `thresholds` or `thresholds_file`, or use profile smoke", validation.Profile)
	case !validation.Profile.Gated() && (inline || fromFile):
		d.failf(given, "profile %s would not apply these; use profile thresholds or strict, or remove them", validation.Profile)
		return false
	}
	return true
}

// decodeThresholds reads a document that holds nothing else.
func (d *document) decodeThresholds(names placeholders) (thresholds schemas.Thresholds) {
	if d.root == nil {
		return nil
	}
	d.decode(&thresholds, names)
	if len(thresholds) == 0 && len(d.problems) == 0 {
		d.failf("", "has no thresholds; add one, such as `all_reduce: {bus_bw: {16G: 350}}`")
	}
	return thresholds
}

// checkPlannedSizes refuses a limit for a size that its cases will not measure. config is the document of the run section.
func (s limitSource) checkPlannedSizes(use limitUse, run schemas.RunConfig, config *document) {
	sizes := run.Method().RequestedSizes()
	groupSizes := map[int]int{}
	for _, c := range use.cases {
		if _, known := groupSizes[c.Ranks]; !known {
			run.NumRanks = c.Ranks
			groupSizes[c.Ranks] = config.groupSize(run)
		}
	}
	s.eachLimit(use.path, use.limits, func(path string, size schemas.Size, _ float64) {
		if !s.checkMeasured(path, size, sizes, use.cases[0].Stage) {
			return
		}
		for _, c := range use.cases {
			ranks := groupSizes[c.Ranks]
			if rounded, _ := c.Collective.Collective().Extent(size, c.DataType, ranks); rounded == 0 {
				s.failf(path, "%v rounds down to 0 bytes on %s, so nothing would be measured; put the limit on a larger size", size, words.Count(ranks, "rank"))
				return
			}
		}
	})
}

// checkMeasured refuses a size that is none of a stage's ascending sizes.
func (s limitSource) checkMeasured(path string, size schemas.Size, sizes []schemas.Size, stage string) bool {
	index, planned := slices.BinarySearch(sizes, size)
	if planned {
		return true
	}
	if index == len(sizes) || index > 0 && size-sizes[index-1] < sizes[index]-size {
		index--
	}
	s.failf(path, "no case%s measures %v, so this would never be evaluated; the nearest planned size is %v",
		ofStage(stage), size, sizes[index])
	return false
}

// ofStage is empty for the one stage of a config without stages, which is named after its kind.
func ofStage(name string) string {
	if slices.Contains(schemas.StageKind("").Choices(), name) {
		return ""
	}
	return " of stage " + words.OneLine(name)
}

// reportUnusedLimits runs when all stages are loaded, since several stages may share one set of limits.
func (l loader) reportUnusedLimits(d *document, setup *Setup) {
	stages := setup.Config.Stages
	allLoaded := len(stages) == 0 || l.sources.Kind == "" && len(setup.stages) == len(stages)
	if allLoaded && l.limits.reportUnused(d) {
		return
	}
	for _, name := range l.limits.withoutLimits {
		path := validationPath + ".profile"
		if i := slices.IndexFunc(stages, func(stage schemas.StageConfig) bool { return stage.Name == name }); i >= 0 {
			path = item(stagesPath, i)
		}
		const remedy = "add one, or give it `validation: {profile: smoke}`"
		d.failf(path, "no limit applies to any case of stage %s, although its profile needs limits; %s", name, remedy)
	}
}
