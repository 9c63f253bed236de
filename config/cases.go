package config

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"

	"muster/schemas"
	"muster/schemas/words"
)

// expandCases lists the cases of one unit, or none if a mistake leaves them in doubt. allRanks are those of all units.
func expandCases(d *document, config *schemas.Config, allRanks int) []schemas.Case {
	if !d.soundInRun(sizeKeys...) || !d.soundInRun("collectives", "datatype", "op", "root") || d.groupSize(config.Run) == 0 {
		checkMatrix(d, config)
		return nil
	}
	var cases []schemas.Case
	for _, p := range expandMatrix(d, config) {
		resolved := resolve(config.Run, p.parameters)
		cases = append(cases, schemas.Case{CaseID: p.id, Name: caseName(resolved, p.variant, config.Matrix.Dimensions), Resolved: resolved})
	}
	assignIDs(cases)
	checkCaseSizes(d, cases, config.Run, allRanks)
	return cases
}

// expandMatrix lists the matrix's points, or none if it has a mistake.
func expandMatrix(d *document, config *schemas.Config) []point {
	checkMatrix(d, config)
	if !d.sound(matrixPath) {
		return nil
	}
	count := countPoints(config)
	switch {
	case count > maxCases:
		d.failf(matrixPath, "gives %.0f cases, and the limit is %d; split it over several configs", count, maxCases)
		return nil
	case count*float64(len(config.Matrix.Dimensions)+len(config.Matrix.Exclude)) > maxValues:
		d.failf(matrixPath, "cases times dimensions and exclude rules come to more than %d; split it over several configs", maxValues)
		return nil
	}
	return exclude(d, points(config), config.Matrix.Exclude)
}

// assignIDs gives the cases their keys, and makes those and their ids unique.
func assignIDs(cases []schemas.Case) {
	ids, keys := uniqueNames{}, uniqueNames{}
	for i := range cases {
		c := &cases[i]
		key := c.Resolved.Key()
		digest := sha256.Sum256([]byte(key))
		c.CaseID, c.Key = ids.claim(c.CaseID, fmt.Sprintf("__dup%x", digest[:4])), keys.claim(key, " again")
	}
}

func resolve(run schemas.RunConfig, p parameters) schemas.Resolved {
	resolved := run.Method()
	resolved.Collective = p.collective
	resolved.DataType = p.datatype
	resolved.Env = p.env
	if p.collective.Collective().Reduces() {
		resolved.Op = p.op
	}
	if p.collective.Collective().Rooted() {
		resolved.Root = &p.root
	}
	return resolved
}

func checkCaseSizes(d *document, cases []schemas.Case, run schemas.RunConfig, allRanks int) {
	if len(cases) == 0 {
		return
	}
	sizes := run.Method().RequestedSizes()
	ranks := d.groupSize(run)
	if rows := len(cases) * len(sizes) * 2 * max(1, run.Cycles) * (allRanks / ranks); rows > maxRows && d.sound(runPath+".cycles") {
		d.failf(runPath+".cycles", "%s, %s and %s give %d rows, and the limit is %d; for a long run use `duration`",
			words.Count(len(cases), "case"), words.Count(len(sizes), "size"), words.Count(run.Cycles, "cycle"), rows, maxRows)
	}
	largest := sizes[len(sizes)-1]
	for _, c := range cases {
		if size, _ := c.Resolved.Collective.Collective().Extent(largest, c.Resolved.DataType, ranks); size == 0 {
			d.failf(runPath+".end_size", "every size up to %v rounds down to 0 bytes for %s on %s, so nothing would be measured; raise it",
				largest, c.Name, words.Count(ranks, "rank"))
			return
		}
	}
}

// uniqueNames counts how often each name has been claimed.
type uniqueNames map[string]int

// claim returns name, or else name with the suffix and, if need be, a number.
func (u uniqueNames) claim(name, suffix string) string {
	if u[name] > 0 {
		name += suffix
	}
	stem := name
	for u[name] > 0 {
		name = stem + "_" + strconv.Itoa(u[stem])
		u[stem]++
	}
	u[name] = 1
	return name
}

var notSlug = regexp.MustCompile(`[^A-Za-z0-9._-]`)

func slug(text string) string { return notSlug.ReplaceAllString(text, "_") }

func caseName(r schemas.Resolved, variant string, dimensions schemas.Dimensions) string {
	details := string(r.DataType)
	if r.Op != "" && dimensions[opDimension] != nil {
		details += ", " + string(r.Op)
	}
	if r.Root != nil && dimensions[rootDimension] != nil {
		details += ", root " + strconv.Itoa(*r.Root)
	}
	name := string(r.Collective)
	if details != "" {
		name += " (" + details + ")"
	}
	if variant != "" {
		name = variant + ": " + name
	}
	if len(r.Env) > 0 {
		name += " | " + r.Env.String()
	}
	return name
}
