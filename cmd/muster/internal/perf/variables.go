package perf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// settleVariables reads --env, -x and the variables of the vendors' tests.
func (f *Flags) settleVariables() error {
	f.env = schemas.Env{}
	var mistakes []error
	for _, value := range f.xValues {
		mistakes = append(mistakes, f.settleX(value))
	}
	for _, setting := range f.envValues {
		mistakes = append(mistakes, f.setVariable("--env", setting))
	}
	mistakes = append(mistakes, f.settleSplit())
	for _, variable := range vendorVariables {
		value := f.take(variable.name)
		applies := variable.collective == "" || variable.collective == f.collective
		if value != "" && applies && !variable.accepts(value) {
			mistakes = append(mistakes, fmt.Errorf("%s: %q asks for %s; %s", variable.name, value, variable.asksFor, cmp.Or(variable.remedy, "unset it")))
		}
	}
	return errors.Join(mistakes...)
}

// settleX tells the meanings of -x apart. It sets or passes on a variable for mpirun, is the CTA
// policy in the vendors' tests, and named the file of -Z in earlier releases of rccl-tests.
func (f *Flags) settleX(value string) error {
	name, _, assigns := strings.Cut(value, "=")
	_, isSetHere := os.LookupEnv(name)
	_, notNumber := strconv.ParseInt(value, 0, 64)
	switch {
	case value == "":
		return errors.New("-x is empty; give it NAME=VALUE, or leave it out")
	case variableName.MatchString(name) && (assigns || isSetHere):
		return f.setVariable("-x", value)
	case notNumber == nil:
		policy := ctaPolicy
		policy.short = "x"
		return policy.refusal(value)
	case f.recordsFormat != "" && f.recordsFile == "":
		f.recordsFile = value
		return nil
	case variableName.MatchString(name):
		return f.setVariable("-x", value)
	}
	return fmt.Errorf("-x: %q is neither NAME=VALUE nor a CTA policy; as the name of a file, it needs -Z and no -X", value)
}

func (f *Flags) setVariable(flag, setting string) error {
	name, value, given := strings.Cut(setting, "=")
	if !variableName.MatchString(name) {
		return fmt.Errorf("%s: %q is not the name of a variable; write NAME=VALUE", flag, name)
	}
	if name == schemas.TLSKeyVariable {
		return fmt.Errorf("%s: the TLS key does not belong on a command line; export %s in the script of --env-script", flag, name)
	}
	if !given {
		value, given = os.LookupEnv(name)
	}
	if !given {
		return fmt.Errorf("%s: %s is not set here, so there is no value to pass on; write %[2]s=VALUE", flag, name)
	}
	f.env[schemas.Variable(name)] = value
	return nil
}

// take returns a variable that is meant for the test itself, and keeps it from the nodes. A worker would refuse some of them.
func (f *Flags) take(name schemas.Variable) string {
	value, given := f.env[name]
	if !given {
		value = os.Getenv(string(name))
	}
	delete(f.env, name)
	_ = os.Unsetenv(string(name)) // It fails only for a name that cannot be set.
	return strings.TrimSpace(value)
}

// shownArgs are the flags as they were typed, without the values of secret variables.
func (f *Flags) shownArgs() []string {
	args := slices.Clone(f.args)
	for name := range f.env {
		for i, arg := range args {
			if before, _, found := strings.Cut(arg, string(name)+"="); found && name.Secret() {
				args[i] = before + string(name) + "=" + schemas.Redacted
			}
		}
	}
	return args
}

const ownPattern = "another pattern of traffic than muster's own"

// vendorVariables change what rccl-tests or nccl-tests does, and nothing in muster.
var vendorVariables = []struct {
	name schemas.Variable
	// collective is set if only that test reads the variable.
	collective schemas.Collective
	// accepts reports whether a value asks for what muster does anyway.
	accepts         func(value string) bool
	asksFor, remedy string
}{
	{"NCCL_TESTS_MIN_BW", "", notAboveZero, "a limit on the mean bandwidth of all sizes", "unset it, and give the run to muster judge with a limit for each size"},
	{"NCCL_TESTS_DEVICE", "", notAboveZero, "another first GPU", "unset it, and set HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES with --env"},
	{"RCCL_TESTS_NET_COUNTER_ENABLE", "", notAboveZero, "a table of the NICs' counters", "unset it; muster checks their error counters in any case"},
	{"RCCL_TESTS_ALLGATHERV_ENABLE", schemas.Broadcast, notAboveZero, "a group of broadcasts, one from each rank", ""},
	{"NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY", schemas.AllToAllV, notAboveZero, "a summary of the pattern of traffic", ""},
	{"NCCL_TESTS_ALLTOALLV_MATRIX_FILE", schemas.AllToAllV, never, ownPattern, ""},
	{"NCCL_TESTS_ALLTOALLV_SPREAD", schemas.AllToAllV, never, ownPattern, ""},
	{"RCCL_TESTS_A2AV_SPARSITY", schemas.AllToAllV, never, ownPattern, ""},
	{"RCCL_TESTS_A2AV_SIZESPREAD", schemas.AllToAllV, never, ownPattern, ""},
	{"RCCL_TESTS_A2AV_SEED", schemas.AllToAllV, never, ownPattern, ""},
}

func never(string) bool { return false }

func notAboveZero(value string) bool {
	number, err := strconv.ParseFloat(value, 64)
	return err == nil && number <= 0
}
