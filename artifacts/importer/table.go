package importer

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"muster/schemas"
)

// A stage is a part of what a test prints, in order. Releases have added to the front.
type stage int

const (
	stageVersion stage = iota + 1
	stageName
	stageParameters
	stageDevices
	stageRows
	stageFooter
)

// None of these is tied to the start of a line, where launchers put their prefixes. A line that has lost
// its # must show in another way that it is a test's own.
var (
	versionLine    = newMarker(`# ([nr]ccl-tests|muster) version (\S+)(.*)`, " version ")
	bareVersion    = newMarker(`\b([nr]ccl-tests|muster) version (\S+)(.* (?:[nr]ccl-headers|backend)=.*)`, " version ")
	nameLine       = newMarker(`Collective test (starting|concluded): ([^\s'"]+)\s*$`, "Collective test ")
	parametersLine = newMarker(`nThreads?:?\s+\d+\s+nGpus.*`, "nGpus")
	devicesLine    = newMarker(`# Using devices|Using devices\s*$`, "Using devices")
	deviceLine     = newMarker(`\bRank\s+(\d+)(?:\s+Group\s+(\d+))?(?:\s+Pid\s+\d+)?\s+on\s+(\S+)\s+device\s+\d+\s+\[([^\]]*)\]\s*(.*)`, "Rank")
	libraryLine    = newMarker(`\b([NR]CCL) version\s*:?\s*(\d+\.\d+\.\d+)`, "CCL version")
	loweredLine    = newMarker(`Reducing maxBytes to (\d+)`, "Reducing maxBytes")
	headerLine     = newMarker(`(?:#\s*|\b)((?:size|bytes)\s+(?:count|N)\s.*busbw.*)`, "busbw")
	boundsLine     = newMarker(`(?:#\s*)?Out of bounds values\s*:\s*(\d+)\s+(OK|FAILED)(.*)`, "Out of bounds values")
	averageLine    = newMarker(`(?:#\s*)?Avg bus bandwidth\s*:\s*\S*\s*(FAILED)?.*`, "Avg bus bandwidth")
	lastErrorLine  = newMarker(`# error: (.+)`, "# error: ")

	parameter = regexp.MustCompile(`([A-Za-z][A-Za-z ]*?):? (\d+)(\(factor\))?`)
	// afterVerdict is all that a footer has after its OK or FAILED.
	afterVerdict = regexp.MustCompile(`^( \(not checked\))?[^\w'"]*$`)
)

// readTable reads what any number of tests have printed.
func (in *input) readTable(text io.Reader) ([]*test, error) {
	in.record.Format = schemas.ImportTable
	log := &log{input: in, hosts: map[string]bool{}, outside: in.newTest(0)}
	log.outside.stray = true
	// Tests that ran side by side, as under pdsh, are told apart by their labels.
	latest := &printer{log: log, test: log.outside}
	byLabel, printers := map[string]*printer{}, []*printer{latest}
	lines := newLineScanner(text)
	for lines.Scan() {
		log.line++
		printed := withoutDecoration(lines.Text())
		line := withoutDebug(printed, log.hosts)
		if line != printed && strings.TrimSpace(line) == "" {
			continue
		}
		own := labelOf(lines.Text())
		begins := stageOf(line)
		if byLabel[own] == nil && begins != 0 {
			latest = &printer{log: log}
			byLabel[own], printers = latest, append(printers, latest)
		}
		cmp.Or(byLabel[own], latest).read(line, begins)
		if err := in.totals.check(); err != nil {
			return nil, err
		}
	}
	for _, p := range printers {
		p.close()
	}
	// A log that has nothing but such a failure is that of a test which died at once.
	if len(log.tests) == 0 && log.lostTest {
		log.outside.stray = false
	}
	return append(log.tests, log.outside), cmp.Or(lines.Err(), in.totals.check())
}

// A log is one file of printed output.
type log struct {
	input *input
	line  int
	hosts map[string]bool
	tests []*test
	// outside holds what is said outside any test. lostTest says that this includes the failure of a test without output.
	outside  *test
	lostTest bool
}

func (l *log) beginTest() *test {
	t := l.input.newTest(l.line)
	t.printed = true
	l.tests = append(l.tests, t)
	return t
}

// A printer follows the output of one process, test after test.
type printer struct {
	*log
	*test
	stage      stage
	devices    []device
	perProcess int
	// inPlaceOnly is from the line above the header.
	inPlaceOnly bool
	columns     columns
	// row is the last one, which may not be whole yet.
	row       *printedRow
	interlude interlude
}

// stageOf returns the stage that a line begins, or 0.
func stageOf(line string) stage {
	name := nameLine.find(line)
	switch {
	case versionLine.find(line) != nil, bareVersion.find(line) != nil:
		return stageVersion
	case name != nil && name[1] == "starting":
		return stageName
	case parametersLine.find(line) != nil:
		return stageParameters
	case devicesLine.find(line) != nil:
		return stageDevices
	case headerLine.find(line) != nil:
		return stageRows
	}
	return 0
}

func (p *printer) read(line string, begins stage) {
	if begins != 0 {
		if p.test == nil || begins <= p.stage {
			p.close()
			*p = printer{log: p.log, test: p.beginTest(), inPlaceOnly: p.inPlaceOnly}
		}
		p.stage = begins
	}
	if p.readRow(line) {
		return
	}
	if kind := failureOf(line); kind != noFailure {
		p.readFailure(kind, line)
		return
	}
	if strings.Contains(line, "rccl-tests: Version") {
		p.backend, p.input.record.Tool = schemas.RCCL, cmp.Or(p.input.record.Tool, "rccl-tests")
	}
	if strings.Contains(line, "in-place") || strings.Contains(line, "out-of-place") {
		p.inPlaceOnly = !strings.Contains(line, "out-of-place")
	}
	for _, kind := range lineKinds {
		if parts := kind.find(line); parts != nil {
			kind.read(p, line, parts)
			return
		}
	}
	fields := strings.Fields(line)
	if own := fields[min(p.columns.prefix, len(fields)):]; p.stray || p.stage == stageFooter {
		p.interlude.hear(strings.Join(own, " "))
	}
}

var lineKinds = []struct {
	marker
	read func(p *printer, line string, parts []string)
}{
	{deviceLine, func(p *printer, _ string, parts []string) {
		p.devices = append(p.devices, device{whole(parts[1]), whole(parts[2]), parts[3], schemas.GPU{BusID: parts[4], Model: strings.TrimSpace(parts[5])}})
		p.hosts[parts[3]] = true
	}},
	{versionLine, (*printer).readVersion},
	{bareVersion, (*printer).readVersion},
	{nameLine, func(p *printer, _ string, parts []string) {
		if p.program == "" {
			p.setProgram(parts[2])
		}
	}},
	{parametersLine, (*printer).readParameters},
	{libraryLine, func(p *printer, _ string, parts []string) {
		p.backend = cmp.Or(p.backend, schemas.Backend(strings.ToLower(parts[1])))
		p.setLibrary(parts[2])
	}},
	{loweredLine, func(p *printer, _ string, parts []string) {
		r := &p.resolved
		r.EndSize = schemas.Size(whole(parts[1]))
		r.StartSize = min(r.StartSize, r.EndSize)
	}},
	{headerLine, (*printer).readHeader},
	{boundsLine, (*printer).readFooter},
	{averageLine, func(p *printer, line string, parts []string) {
		if parts[1] != "" && !p.interlude.movedOn {
			p.failf(p.line, "%s", strings.TrimSpace(line))
		}
	}},
	{lastErrorLine, func(p *printer, _ string, parts []string) { p.noteLastError(parts[1]) }},
	// These lines of -M come after the footer.
	{phrases("GPU memory usage summary", "Total memory ", "Initialization :", "User-Allocated :", "Collective     :"), func(*printer, string, []string) {}},
}

func (p *printer) readVersion(_ string, parts []string) {
	p.input.record.Tool = parts[1] + " " + parts[2]
	if vendor, ok := strings.CutSuffix(parts[1], "-tests"); ok {
		p.backend = schemas.Backend(vendor)
	}
	for field := range strings.FieldsSeq(parts[3]) {
		name, value, _ := strings.Cut(field, "=")
		p.setting(name, value)
	}
}

func (p *printer) readParameters(_ string, parts []string) {
	values, factor := map[string]int{}, 0
	text := strings.Join(strings.Fields(strings.ReplaceAll(parts[0], "(bytes)", "")), " ")
	for _, found := range parameter.FindAllStringSubmatch(text, -1) {
		values[strings.ToLower(strings.ReplaceAll(found[1], " ", ""))] = whole(found[2])
		if found[3] != "" {
			factor = whole(found[2])
		}
	}
	p.perProcess = min(cmp.Or(values["nthread"], values["nthreads"]), mostRanks) * min(values["ngpus"], mostRanks)
	if _, given := values["step"]; given {
		p.setRange(schemas.Size(values["minbytes"]), schemas.Size(values["maxbytes"]), factor, schemas.Size(values["step"]))
	}
	r := &p.resolved
	r.Warmups, r.Iterations, r.GraphLaunches = values["warmupiters"], values["iters"], values["graph"]
	if checks, given := values["validation"]; given {
		p.setChecks(checks)
	}
}

func (p *printer) readFooter(line string, parts []string) {
	failed := parts[2] != "OK" || whole(parts[1]) > 0
	// A job script may quote the footer, or print it again with grep. That proves nothing, and only a FAILED is believed.
	quoted := wordsBefore(line, parts[0]) > p.columns.prefix || !afterVerdict.MatchString(parts[3])
	switch {
	case p.stage == stageRows && quoted:
		p.outOfBounds = p.outOfBounds || failed
	case p.stage == stageRows:
		p.endTable(failed)
	case quoted:
		p.interlude.hear(line)
	case !failed:
		p.outside.notef("line %d: a footer without a table is left out", p.line)
	case !slices.ContainsFunc(p.tests, func(t *test) bool { return t.outOfBounds }):
		p.outside.failf(p.line, "a footer that says FAILED stands here without its table")
	}
}

func (p *printer) endTable(failed bool) {
	p.settleRow()
	p.stage, p.outOfBounds = stageFooter, p.outOfBounds || failed
	for _, s := range p.sweeps {
		for i := range s.readings {
			if r := &s.readings[i]; r.deviates && !p.outOfBounds {
				r.wrong, r.deviates = new(int64(0)), false
			}
		}
	}
}

func (p *printer) close() {
	if p.test == nil {
		return
	}
	p.settleRow()
	if p.stray {
		return
	}
	if p.stage != stageFooter {
		p.failf(0, "the output stops before the test's footer")
	}
	p.setDevices(p.devices, p.perProcess)
	if len(p.devices) == 0 && len(p.sweeps) > 0 {
		p.notef("lists no devices, so the count of ranks is not known")
	}
}
