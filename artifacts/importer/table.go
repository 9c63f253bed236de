package importer

import (
	"cmp"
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

// None of these is tied to the start of a line, where launchers put their prefixes.
var (
	failureLine = regexp.MustCompile(`Test (\w+ )?failure|Test timeout|(Cuda|HIP|NCCL) failure |Invalid number of GPUs|number of requested GPUs|` +
		`Segmentation fault|Memory access fault|exited on signal|exited with non-zero|non-zero exit code|BAD TERMINATION|srun: error: .* tasks? \d|CANCELLED AT`)
	versionLine    = regexp.MustCompile(`# ([nr]ccl-tests|muster) version (\S+)(.*)`)
	nameLine       = regexp.MustCompile(`# Collective test (starting|concluded): (\S+)`)
	parametersLine = regexp.MustCompile(`nThreads?:? \d+ nGpus.*`)
	parameter      = regexp.MustCompile(`([A-Za-z][A-Za-z ]*?):? (\d+)(\(factor\))?`)
	deviceLine     = regexp.MustCompile(`#\s+Rank\s+(\d+)(?:\s+Group\s+(\d+))?(?:\s+Pid\s+\d+)?\s+on\s+(\S+)\s+device\s+\d+\s+\[([^\]]*)\]\s*(.*)`)
	libraryLine    = regexp.MustCompile(`\b([NR]CCL) version\s*:?\s*(\d+\.\d+\.\d+)`)
	loweredLine    = regexp.MustCompile(`# Reducing maxBytes to (\d+)`)
	headerLine     = regexp.MustCompile(`#\s+((?:size|bytes)\s+(?:count|N)\s.*busbw.*)`)
	boundsLine     = regexp.MustCompile(`Out of bounds values\s*:\s*(\d+)\s+(OK|FAILED)`)
	averageLine    = regexp.MustCompile(`Avg bus bandwidth\s*:.*FAILED`)
	lastErrorLine  = regexp.MustCompile(`# error: (.+)`)
)

// readTable reads what any number of tests have printed.
func readTable(text string, record *schemas.ImportedFile) []*test {
	record.Format = schemas.ImportTable
	log := &log{record: record, hosts: map[string]bool{}}
	// Tests that ran side by side, as under pdsh, are told apart by their labels.
	latest := &printer{log: log, test: log.newTest(0)}
	latest.stray = true
	byLabel, printers := map[string]*printer{}, []*printer{latest}
	for line := range strings.Lines(text) {
		log.line++
		own := strings.TrimSpace(label.FindString(line))
		if line = withoutDebug(withoutDecoration(line), log.hosts); strings.TrimSpace(line) == "" {
			continue
		}
		if byLabel[own] == nil && stageOf(line) != 0 {
			latest = &printer{log: log}
			byLabel[own], printers = latest, append(printers, latest)
		}
		cmp.Or(byLabel[own], latest).read(line)
	}
	for _, p := range printers {
		p.close()
	}
	return slices.DeleteFunc(log.tests, func(t *test) bool { return t.stray && len(t.problems) == 0 })
}

// A log is one file of printed output.
type log struct {
	record *schemas.ImportedFile
	line   int
	hosts  map[string]bool
	tests  []*test
}

func (l *log) newTest(line int) *test {
	t := &test{source: schemas.CaseSource{Line: line}}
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
	// pending is the start of a row that a message has broken.
	pending []string
}

// stageOf returns the stage that a line begins, or 0.
func stageOf(line string) stage {
	switch {
	case !strings.Contains(line, "#") && !strings.Contains(line, "nGpus"):
		return 0
	case versionLine.MatchString(line):
		return stageVersion
	case strings.Contains(line, "# Collective test starting: "):
		return stageName
	case parametersLine.MatchString(line):
		return stageParameters
	case strings.Contains(line, "# Using devices"):
		return stageDevices
	case headerLine.MatchString(line):
		return stageRows
	}
	return 0
}

func (p *printer) read(line string) {
	if next := stageOf(line); next != 0 {
		if p.test == nil || next <= p.stage {
			p.close()
			*p = printer{log: p.log, test: p.newTest(p.line), inPlaceOnly: p.inPlaceOnly}
		}
		p.stage = next
	}
	if p.readRow(line) {
		return
	}
	if failureLine.MatchString(line) {
		p.failf(p.line, "%s", strings.TrimSpace(line))
		return
	}
	if strings.Contains(line, "rccl-tests: Version") {
		p.backend, p.record.Tool = schemas.RCCL, cmp.Or(p.record.Tool, "rccl-tests")
	}
	if strings.Contains(line, "in-place") || strings.Contains(line, "out-of-place") {
		p.inPlaceOnly = !strings.Contains(line, "out-of-place")
	}
	for _, kind := range lineKinds {
		if parts := kind.pattern.FindStringSubmatch(line); parts != nil {
			kind.read(p, line, parts)
			return
		}
	}
}

var lineKinds = []struct {
	pattern *regexp.Regexp
	read    func(p *printer, line string, parts []string)
}{
	{deviceLine, func(p *printer, _ string, parts []string) {
		p.devices = append(p.devices, device{whole(parts[1]), whole(parts[2]), parts[3], schemas.GPU{BusID: parts[4], Model: strings.TrimSpace(parts[5])}})
		p.hosts[parts[3]] = true
	}},
	{versionLine, (*printer).readVersion},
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
	{averageLine, func(p *printer, line string, _ []string) { p.failf(p.line, "%s", strings.TrimSpace(line)) }},
	{lastErrorLine, func(p *printer, _ string, parts []string) { p.noteLastError(parts[1]) }},
}

func (p *printer) readVersion(_ string, parts []string) {
	p.record.Tool = parts[1] + " " + parts[2]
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
	for _, found := range parameter.FindAllStringSubmatch(strings.ReplaceAll(parts[0], "(bytes)", ""), -1) {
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

func (p *printer) readFooter(_ string, parts []string) {
	if p.stage != stageRows {
		p.failf(p.line, "a footer stands here without its table")
	}
	p.dropPending()
	p.stage, p.outOfBounds = stageFooter, p.outOfBounds || parts[2] != "OK" || whole(parts[1]) > 0
	for i := range p.readings {
		if r := &p.readings[i]; r.deviates && !p.outOfBounds {
			r.wrong, r.deviates = new(int64(0)), false
		}
	}
}

func (p *printer) close() {
	if p.test == nil {
		return
	}
	p.dropPending()
	if p.stage != stageFooter && !p.stray {
		p.failf(0, "the output stops before the test's footer")
	}
	p.setDevices(p.devices, p.perProcess)
	if len(p.devices) == 0 && len(p.readings) > 0 {
		p.notef("lists no devices, so the count of ranks is not known")
	}
}
