package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/config"
	"muster/schemas"
)

// cvsSlack is the share by which CVS lets a bandwidth miss its limit. No key of its config shows it.
const cvsSlack = "5%"

// A suite says which of CVS's tests some limits are meant for.
type suite int

const (
	forAll suite = iota
	forPerf
	forRegression
)

// A limit is a least bus bandwidth in GB/s.
type limit struct {
	field
	size  schemas.Size
	least float64
}

// collectiveLimits is one collective's entry in a table of results.
type collectiveLimits struct {
	field
	collective schemas.Collective
	suite      suite
	limits     []limit
	used       bool
}

// A flag is one of CVS's verify_ keys.
type flag struct {
	field
	on bool
}

// A limitTable has the limits of a file, and the flags that turn them on.
type limitTable struct {
	// results is the table directly under "rccl".
	results                          field
	grouped                          bool
	entries                          []*collectiveLimits
	bandwidth, bandwidthDip, timeDip flag
}

func (t *limitTable) checksDips() bool { return t.bandwidthDip.on || t.timeDip.on }

func (r *reader) limits(keys rcclKeys, s sweep) *limitTable {
	readFlag := func(key string, fallback bool) flag {
		f := keys.cvs.take(key)
		return flag{field: f, on: value(r, f, fallback)}
	}
	t := &limitTable{
		results: keys.top.take("results"), grouped: keys.grouped,
		bandwidth: readFlag("verify_bus_bw", false), bandwidthDip: readFlag("verify_bw_dip", true), timeDip: readFlag("verify_lat_dip", true),
	}
	t.entries = r.results(t.results, forAll, keys.cvs, s)
	if keys.grouped {
		t.entries = append(t.entries, r.results(keys.cvs.take("results"), forRegression, keys.cvs, s)...)
	}
	return t
}

// nicTypes are the names under which a table of results may list limits, with the values of nic_model that choose each.
var nicTypes = []struct {
	name   string
	models *regexp.Regexp
}{
	{"ainic", regexp.MustCompile(`(?i)ainic|pensando|amd`)},
	{"thor", regexp.MustCompile(`(?i)broadcom|thor|bnxt`)},
	{"connectx", regexp.MustCompile(`(?i)mellanox|cx|connectx|nvidia`)},
}

// nicType gives the first type for a model that CVS does not know, as CVS does.
func nicType(model string) string {
	for _, nic := range nicTypes {
		if nic.models.MatchString(model) {
			return nic.name
		}
	}
	return nicTypes[0].name
}

// results reads a table whose keys are collectives or types of NIC. The collectives' limits are for the given suite.
func (r *reader) results(table field, meantFor suite, cvs *section, s sweep) (entries []*collectiveLimits) {
	for _, f := range r.section(table).takeAll() {
		name, err := config.ParseScalar[schemas.CollectiveName](f.key)
		switch {
		case err == nil:
			entries = append(entries, r.collectiveLimits(f, name.Collective(), meantFor))
		case nicType(f.key) != f.key:
			r.note(notCarried, f, "This is neither a collective that muster runs nor a type of NIC.")
		case nicType(r.text(cvs.take("nic_model"))) != f.key:
			r.note(notCarried, f, "These limits are for another NIC than nic_model names.")
		default:
			entries = append(entries, r.nicResults(f, s)...)
		}
	}
	for i, entry := range entries {
		same := func(other *collectiveLimits) bool {
			return other.collective == entry.collective && other.suite == entry.suite
		}
		if first := slices.IndexFunc(entries, same); first < i {
			r.failf(entry.field, "means the same as the key on line %d; remove one", entries[first].line)
		}
	}
	return entries
}

// nicResults reads keys such as "all_reduce_perf-float_half-16", which name the collective, all data types and the ranks.
func (r *reader) nicResults(table field, s sweep) (entries []*collectiveLimits) {
	for _, f := range r.section(table).takeAll() {
		collective, rest, _ := strings.Cut(f.key, "-")
		name, err := config.ParseScalar[schemas.CollectiveName](collective)
		if err != nil || rest != fmt.Sprintf("%s-%d", strings.Join(s.dataTypeNames, "_"), s.ranks) {
			r.note(notCarried, f, "These limits are for other data types, another number of ranks or another collective than the file runs.")
			continue
		}
		entries = append(entries, r.collectiveLimits(f, name.Collective(), forPerf))
	}
	return entries
}

// collectiveLimits reads both of CVS's forms: {"bus_bw": {SIZE: LIMIT}} and {SIZE: {"bus_bw": LIMIT}}.
func (r *reader) collectiveLimits(f field, collective schemas.Collective, meantFor suite) *collectiveLimits {
	entry := &collectiveLimits{field: f, collective: collective, suite: meantFor}
	lines := map[schemas.Size]int{}
	add := func(sizeKey, bandwidth field) {
		size, err := config.ParseScalar[schemas.Size](sizeKey.key)
		switch {
		case err != nil:
			r.failf(sizeKey, "%v", err)
		case lines[size] != 0:
			r.failf(sizeKey, "means the same as the key on line %d; remove one", lines[size])
		default:
			lines[size] = sizeKey.line
			entry.limits = append(entry.limits, limit{field: sizeKey, size: size, least: value(r, bandwidth, 0.0)})
		}
	}
	keys := r.section(f)
	for _, size := range r.section(keys.take("bus_bw")).takeAll() {
		add(size, size)
	}
	for _, size := range keys.fields {
		if _, err := config.ParseScalar[schemas.Size](size.key); err == nil {
			add(size, r.section(keys.take(size.key)).take("bus_bw"))
		}
	}
	slices.SortFunc(entry.limits, func(a, b limit) int { return cmp.Compare(a.size, b.size) })
	return entry
}

// applies reports whether a suite's stage gets limits. muster looks for dips only together with the limits, so the
// dip flags alone turn those on. They do not for the regression stage, whose settings are often slow on purpose.
func (t *limitTable) applies(to suite) bool { return t.bandwidth.on || to == forPerf && t.checksDips() }

// pick prefers a suite's own limits to those for all suites.
func (t *limitTable) pick(to suite, collective schemas.Collective) *collectiveLimits {
	for _, wanted := range []suite{to, forAll} {
		for _, entry := range slices.Backward(t.entries) {
			if entry.suite == wanted && entry.collective == collective {
				return entry
			}
		}
	}
	return nil
}

// validation gives that section of a stage, and marks the entries that it takes.
func (t *limitTable) validation(to suite, collectives []schemas.Collective, sizes []schemas.Size) *yaml.Node {
	var thresholds mapping
	for _, collective := range collectives {
		entry := t.pick(to, collective)
		if entry == nil || !t.applies(to) {
			continue
		}
		entry.used = true
		usable := slices.DeleteFunc(slices.Clone(entry.limits), func(l limit) bool { return l.fault(sizes) != "" })
		if len(usable) > 0 {
			thresholds.set(string(collective), busBandwidths(usable))
		}
	}
	switch {
	case len(thresholds) == 0:
		return smoke()
	case t.checksDips():
		return gated(schemas.ProfileStrict, cvsSlack, thresholds)
	default:
		return gated(schemas.ProfileThresholds, cvsSlack, thresholds)
	}
}

// fault says why muster would refuse a limit that CVS passes over.
func (l limit) fault(sizes []schemas.Size) string {
	if _, measured := slices.BinarySearch(sizes, l.size); !measured {
		return "The sweep does not measure this size, so CVS never applied this limit either."
	}
	if l.least <= 0 {
		return "It has no bus_bw above 0, so any result would meet it."
	}
	return ""
}

func busBandwidths(limits []limit) *yaml.Node {
	var bySize mapping
	for _, l := range limits {
		bySize.set(sizeText(l.size), number(l.least))
	}
	return mapping{{"bus_bw", bySize.flowNode()}}.flowNode()
}

func smoke() *yaml.Node { return mapping{{"profile", plain(schemas.ProfileSmoke)}}.flowNode() }

func gated(profile schemas.Profile, tolerance string, thresholds mapping) *yaml.Node {
	return mapping{
		{"profile", plain(profile)}, {"tolerance", plain(tolerance)}, {"placement", plain(schemas.PlacementAuto)}, {"thresholds", thresholds.node()},
	}.node()
}

// noteLimits runs when all stages have taken their limits.
func (r *reader) noteLimits(t *limitTable, s sweep) {
	var carried []*collectiveLimits
	for _, entry := range t.entries {
		if !entry.used {
			r.note(notCarried, entry.field, "%s", t.whyUnused(entry, s))
			continue
		}
		for _, l := range entry.limits {
			if fault := l.fault(s.sizes); fault != "" {
				r.note(notCarried, l.field, "%s", fault)
			} else {
				carried = append(carried, entry)
			}
		}
	}
	if len(carried) == 0 {
		for _, f := range []flag{t.bandwidth, t.bandwidthDip, t.timeDip} {
			if f.on {
				r.note(notCarried, f.field, "There is no limit to apply, so only the data is checked.")
			}
		}
		return
	}
	r.noteDifferences(t, carried)
}

func (t *limitTable) whyUnused(entry *collectiveLimits, s sweep) string {
	switch {
	case !t.applies(cmp.Or(entry.suite, forPerf)):
		return "verify_bus_bw is off. To get these limits, set it to True and convert the file again."
	case entry.suite == forRegression:
		return "These limits are for the regression test, which does not run this collective."
	case slices.Contains(s.collectives, entry.collective):
		return "The limits in cvs_params.results take their place."
	default:
		return "rccl_collective does not list this collective, so it is not run."
	}
}

func (r *reader) noteDifferences(t *limitTable, carried []*collectiveLimits) {
	if !t.bandwidth.on {
		r.note(differs, cmp.Or(t.bandwidth.field, carried[0].field), "verify_bus_bw is off, but the checks for dips are on, and muster makes those "+
			"only together with the limits. So the limits now apply, except in the stage `regression`. To run without them, replace "+
			"the stage's `validation` with `{profile: smoke}`.")
	}
	if t.bandwidthDip.on != t.timeDip.on {
		const both = "Only one of the two checks for dips is on. The profile strict makes both."
		r.note(differs, t.bandwidthDip.field, both)
		r.note(differs, t.timeDip.field, both)
	}
	for _, entry := range carried {
		if t.grouped && entry.suite == forAll {
			r.note(differs, t.results, "muster applies these limits. CVS's main branch looks for them in cvs_params.results, so it has "+
				"never held your cluster to them. Check that they suit it.")
		}
		if entry.collective == schemas.SendRecv {
			r.note(differs, entry.field, "muster judges sendrecv out of place, because its data cannot be checked in place. CVS judges it in place.")
		}
	}
}
