package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// A test is one start of a benchmark program, as any of the formats tells of it.
// It becomes a case for each data type, operation and root that it went through.
type test struct {
	source schemas.CaseSource
	// program is the file's name for the collective, if it has one.
	program string
	// found is the collective of the name that was last lookedUp. Every row asks for it.
	lookedUp string
	found    schemas.Collective
	// stray holds what a log says outside any test, such as that one could not start.
	stray bool
	// caseID and caseName are set if the file has its own.
	caseID, caseName string

	// resolved has the parameters that the file gives apart from its rows.
	resolved schemas.Resolved
	// planned says that those include the range of sizes.
	planned bool
	// lowersSilently says that the file would not tell of a largest size lowered to fit the GPU.
	lowersSilently bool
	// placements says, by inPlace, which ones every size must have.
	placements [2]bool

	topology schemas.Topology
	// group is the topology of the reported communicator, which a split makes smaller.
	group       schemas.Topology
	nodes       []node
	sharedNodes bool
	backend     schemas.Backend
	library     *schemas.Library
	environment schemas.Environment

	// sweeps are in the order of the file, and bySetting finds one.
	sweeps    []*sweep
	bySetting map[setting]*sweep
	totals    *totals
	// printed says that the rows come from a table, into which foreign text may have come.
	printed bool
	// outOfBounds is the program's own verdict that data was wrong.
	outOfBounds bool
	problems    []string
	notes       []string
}

func (t *test) place() string {
	if t.source.Line == 0 {
		return t.source.File
	}
	return fmt.Sprint(t.source.File, ":", t.source.Line)
}

// failf records why the test is not sound. line is 0 where there is none to name.
func (t *test) failf(line int, format string, args ...any) {
	const mostProblems = 5
	if len(t.problems) == mostProblems {
		return
	}
	problem := fmt.Sprintf("%.400s", fmt.Sprintf(format, args...))
	if line > 0 {
		problem = fmt.Sprintf("line %d: %s", line, problem)
	}
	t.problems = append(t.problems, problem)
}

func (t *test) notef(format string, args ...any) {
	const mostNotes = 50
	if len(t.notes) < mostNotes {
		t.notes = appendNew(t.notes, fmt.Sprintf("%.400s", fmt.Sprintf(format, args...)))
	}
}

// collective is what the program's name stands for, or "" if muster has no such collective.
func (t *test) collective() schemas.Collective {
	if t.program != t.lookedUp {
		t.lookedUp, t.found = t.program, collectiveOf(t.program)
	}
	return t.found
}

func collectiveOf(program string) schemas.Collective {
	squeeze := func(name string) string { return strings.ReplaceAll(name, "_", "") }
	name, _, _ := strings.Cut(strings.ToLower(program), "_perf")
	for _, c := range schemas.Collectives() {
		if squeeze(string(c)) == squeeze(name) {
			return c
		}
	}
	return ""
}

// setProgram takes the name of an executable, unless it has been renamed past recognition.
func (t *test) setProgram(path string) {
	t.program = path[strings.LastIndexAny(path, `/\`)+1:]
	if t.collective() == "" && !strings.Contains(t.program, "_perf") {
		t.program = ""
	}
}

// setRange takes -b and -e, with -f or else -i.
func (t *test) setRange(least, most schemas.Size, factor int, step schemas.Size) {
	r := &t.resolved
	r.StartSize, r.EndSize, r.StepFactor, r.StepBytes, t.planned = least, most, factor, 0, true
	if factor <= 1 {
		r.StepFactor, r.StepBytes = 0, step
	}
	if r.EmptyMessage = least == 0; r.EmptyMessage {
		r.StartSize = r.StepBytes
	}
}

// setLibrary takes a version, or the library's code for one, such as 22803.
func (t *test) setLibrary(version string) {
	if code, err := strconv.Atoi(version); err == nil {
		perMajor := 10000
		if code < perMajor { // before 2.9
			perMajor = 1000
		}
		version = fmt.Sprintf("%d.%d.%d", code/perMajor, code%perMajor/100, code%100)
	}
	t.library = &schemas.Library{Version: version}
}

// setChecks takes -c.
func (t *test) setChecks(checks int) {
	t.resolved.SkipDataCheck, t.resolved.ExtraChecks = checks == 0, max(0, checks-1)
}

func (t *test) setCPUTime() {
	t.resolved.CPUTime = true
	t.notef("its times are only what the CPU took to launch a call (-C 1)")
}

// noteLastError keeps the library's last warning, which a sound test may have too.
func (t *test) noteLastError(message string) {
	if message = strings.TrimSpace(message); message != "" {
		t.notef("the library's last warning was: %s", message)
	}
}

// setting takes one of those that a version line has, and muster's own -J.
func (t *test) setting(name, value string) {
	switch {
	case strings.HasSuffix(name, "library"):
		t.setLibrary(value)
	case name == "backend" && value != string(schemas.Auto) && slices.Contains(t.backend.Choices(), value):
		t.backend = schemas.Backend(value)
	case name == "register" && schemas.Registration(value).On() && slices.Contains(t.resolved.Register.Choices(), value):
		t.resolved.Register = schemas.Registration(value)
	case name == "average" && value != string(schemas.AverageMean) && slices.Contains(t.resolved.Average.Choices(), value):
		t.resolved.Average = schemas.Average(value)
	case name == "shared_nodes":
		t.sharedNodes = value == "true"
	}
}

// capture keeps the variables that a run of muster's would record, less the secrets.
func (t *test) capture(env schemas.Env) {
	t.environment.CapturedVars = schemas.Env{}
	for name, value := range env {
		if name.Captured() && !name.Secret() {
			t.environment.CapturedVars[name] = value
		}
	}
}

// withoutSecrets takes the values of secret variables out of a message.
func withoutSecrets(text string, envs ...schemas.Env) string {
	const shortestSecret = 4 // anything shorter is a switch, and would match everywhere
	var secrets []string
	for _, env := range envs {
		for name, value := range env {
			if name.Secret() && len(value) >= shortestSecret {
				secrets = append(secrets, value)
			}
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, schemas.Redacted)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
