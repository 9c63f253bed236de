package importer

import (
	"regexp"
	"slices"
	"strings"
)

// A failureKind says what a message of a test, a launcher or a shell reports.
type failureKind int

const (
	noFailure failureKind = iota
	// notStarted is a program that never ran.
	notStarted
	// died is a program that gave up, crashed or was killed.
	died
	// exited is an exit code other than 0, which any step of a job may have.
	exited
	// ofOtherProgram is any of those, of a program that the message names and that is no test.
	ofOtherProgram
)

// A marker is a pattern behind a quick look for the words that it needs. Most lines of a long log have none of them.
type marker struct {
	needs   []string
	pattern *regexp.Regexp
}

func newMarker(pattern string, needsOneOf ...string) marker {
	return marker{needsOneOf, regexp.MustCompile(pattern)}
}

func (m marker) find(line string) []string {
	if !slices.ContainsFunc(m.needs, func(word string) bool { return strings.Contains(line, word) }) {
		return nil
	}
	return m.pattern.FindStringSubmatch(line)
}

// phrases is a marker for texts that have no variable part.
func phrases(texts ...string) marker { return newMarker("", texts...) }

// failureMessages are tried in order. A pattern's group is the program that the message names.
var failureMessages = []struct {
	kind failureKind
	marker
}{
	{died, newMarker(`Test (?:\w+ )?failure(?::| \S+:\d)|Test timeout \(|(?:Cuda|HIP|NCCL) failure `, " failure", "Test timeout")},
	{notStarted, phrases("Invalid number of GPUs", "number of requested GPUs")},
	{notStarted, newMarker(`(\S+): (?:error while loading shared libraries|symbol lookup error|command not found|cannot execute|\S+: version \S+ not found)`,
		"shared libraries", "symbol lookup", "not found", "cannot execute")},
	{notStarted, newMarker(`execve\(\): (\S+): `, "execve()")},
	{notStarted, newMarker(`(?:_perf\w*|mpirun|mpiexec|srun|orted|prted): (?:No such file or directory|Permission denied|not found|invalid option|unrecognized option)`,
		"No such file", "Permission denied", "not found", " option")},
	{notStarted, phrases("was unable to launch", "was unable to find the specified executable", "unable to reliably start", "not enough slots available",
		"Unable to allocate resources", "Unable to create step", "Task launch for", "Application launch failed", "execvp error", "error occurred in MPI_Init")},
	{died, newMarker(`(?:^|: |\d )(?:Segmentation fault|Aborted|Killed|Terminated|Bus error|Illegal instruction|Floating point exception)`+
		`(?: +\(core dumped\)(?: +(\S.*))?| {2,}(\S.*)|\s*$)`, "Segmentation", "Aborted", "Killed", "Terminated", "Bus error", "Illegal", "Floating point")},
	{died, phrases("Segmentation fault", "(core dumped)", "Memory access fault", "exited on signal", "Process received signal", "terminate called",
		"BAD TERMINATION", "MPI_ABORT was invoked", "has lost communication with", "CANCELLED AT", "oom_kill", "oom-kill", ": Out Of Memory", "Job step aborted")},
	// A shell gives 126 and 127 for a program that it cannot start, and more for one that a signal has ended.
	{died, newMarker(`(?:Exited with exit code|Exit code:) +(?:12[6-9]|1[3-9]\d|2\d\d)\b`, "xit code")},
	{exited, newMarker(`srun: error: .* tasks? \d.*Exited with exit code`, "srun: error")},
	{exited, phrases("exited with non-zero", "non-zero exit code", "Primary job  terminated normally")},
	{died, newMarker(`srun: error: .* tasks? \d`, "srun: error")},
}

const namesOfTests = `_perf|all_?(reduce|gather)|reduce_?scatter|all_?to_?all|send_?recv|broadcast|[nr]ccl[-_ ]?test`

var (
	// A shell reports a command as it was written, so a variable in it may stand for a test.
	mayBeTest = regexp.MustCompile(`(?i)` + namesOfTests + `|[nr]ccl|mpirun|mpiexec|srun|orted|prted|\$`)
	namesTest = regexp.MustCompile(`(?i)` + namesOfTests)
	saysDone  = regexp.MustCompile(`(?i)\b(done|finished|passed|completed?|concluded|ok|end(ed)?|succe\w+)\b`)
	// ofTestsStack finds the libraries and launchers under a test, which also print while it ends.
	ofTestsStack = regexp.MustCompile(`(?i)\b([nr]ccl|cuda|hip|hsa|o?mpi|mpirun|orte|prte|pmix|ucx|libfabric|libibverbs|srun|slurmstepd)(\b|_)|the job to be terminated|the first process to do so|Process name:|Exit code:`)
	programName  = regexp.MustCompile(`\w+_perf`)
	word         = regexp.MustCompile(`[A-Za-z]{2}`)
)

func failureOf(line string) failureKind {
	if strings.HasPrefix(strings.TrimLeft(line, "+"), " ") && line[0] == '+' { // A shell that traces its commands only quotes them.
		return noFailure
	}
	for _, message := range failureMessages {
		parts := message.find(line)
		if parts == nil {
			continue
		}
		if program := strings.Join(parts[1:], ""); program != "" && !mayBeTest.MatchString(program) {
			return ofOtherProgram
		}
		return message.kind
	}
	return noFailure
}

// An interlude is what a job has printed since its last test ended, or before its first.
type interlude struct {
	// movedOn says that the job has printed text of its own, so that what follows is not about the last test.
	movedOn bool
	// announced says that this text has named a test that is still to come.
	announced bool
}

func (i *interlude) hear(line string) {
	switch {
	case i.announced || !word.MatchString(line):
	case namesTest.MatchString(line) && !saysDone.MatchString(line):
		i.movedOn, i.announced = true, true
	case !i.movedOn && !ofTestsStack.MatchString(line):
		i.movedOn = true
	}
}

// readFailure decides whose failure a line reports: this test's, that of a test which left no output, or another step's.
func (p *printer) readFailure(kind failureKind, line string) {
	line = strings.TrimSpace(line)
	running := !p.stray && p.stage != stageFooter
	switch {
	case kind == ofOtherProgram, kind == exited && !running && p.interlude.movedOn && !p.interlude.announced:
		p.outside.notef("line %d: a step of the job that is no test failed, which does not count against the tests: %s", p.line, line)
	case running, !p.stray && kind != notStarted && !p.interlude.movedOn:
		p.failf(p.line, "%s", line)
	default:
		p.outside.failf(p.line, "%s", line)
		p.interlude.movedOn, p.interlude.announced = true, true
		p.lostTest = true
		if p.outside.program == "" {
			p.outside.setProgram(programName.FindString(line))
		}
	}
}
