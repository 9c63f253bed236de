package probe

import (
	"regexp"
	"sync"
)

// A severity says what a line of the kernel log means for a case.
type severity int

const (
	harmless severity = iota
	// A warning is recorded, and fails nothing.
	warning
	// A linkDown fails the case, unless the link is an RDMA port that the library does not use.
	linkDown
	failure
)

// A rule gives the severity of the lines that match its pattern.
type rule struct {
	severity severity
	// pattern matches with the kernel's own letter case, since "cqe" or "fault" in any case also hit harmless lines.
	// The pattern of a linkDown has one group, for the name of the interface or device.
	pattern string
	// example is a line for which this rule is the first to match.
	example string
}

type compiledRule struct {
	rule
	expression *regexp.Regexp
}

// compiledRules waits for the first line, which most runs never see.
var compiledRules = sync.OnceValue(func() []compiledRule {
	var compiled []compiledRule
	for _, r := range kernelRules() {
		compiled = append(compiled, compiledRule{r, regexp.MustCompile(r.pattern)})
	}
	return compiled
})

// acceleratorDriver matches the start of a line from the driver of a GPU or of a fabric's NIC.
var acceleratorDriver = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(amdgpu|amdkfd|kfd|\[drm|NVRM|nvidia|mlx5|bnxt|ionic|irdma|efa |infiniband |ib_|rdma_|rxe\d)`)
})

// errorLevel is KERN_ERR. Lower levels are more severe.
const errorLevel = 3

// classify gives a line's severity, and for a linkDown the name of the link.
func classify(line string, level int) (severity, string) {
	for _, r := range compiledRules() {
		switch {
		case !r.expression.MatchString(line):
		case r.severity == linkDown:
			return linkDown, r.expression.FindStringSubmatch(line)[1]
		default:
			return r.severity, ""
		}
	}
	if level <= errorLevel && acceleratorDriver().MatchString(line) {
		return warning, ""
	}
	return harmless, ""
}
