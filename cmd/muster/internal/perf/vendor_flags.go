package perf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// A vendorFlag is one that some release of rccl-tests or nccl-tests has, and that changes nothing in muster.
type vendorFlag struct {
	short, long string
	// accepted are the values that ask for what muster does anyway. If it is nil, any number is,
	// since the flag takes effect only with another that muster refuses.
	accepted []string
	// asksFor is what another value asks for.
	asksFor, remedy string
}

var off = []string{"0"}

const ctaPolicyRemedy = "set the policy with --env NCCL_CTA_POLICY=N"

// ctaPolicy is also -x with a number.
var ctaPolicy = vendorFlag{"", "cta_policy", []string{"0", "-1"}, "another CTA policy", ctaPolicyRemedy}

var vendorFlags = []vendorFlag{
	{"t", "nthreads", []string{"1"}, "several threads in a process, but every rank of muster's is a process", "give -g the number of GPUs on a node"},
	{"m", "agg_iters", []string{"1"}, "several calls in one group", ""},
	// Every rank is a process, so all of them initialize at once.
	{"p", "parallel_init", []string{"0", "1"}, "an unknown way to initialize", ""},
	{"z", "blocking", off, "a wait after each call, but muster waits once for all the timed calls", ""},
	// rccl-tests once took the type of memory with -y.
	{"y", "stream_null", []string{"0", "coarse"}, "the null stream, or in early rccl-tests for another type of memory", ""},
	{"Y", "memory_type", []string{"coarse"}, "buffers that are not in the GPU's ordinary, coarse-grained memory", ""},
	{"C", "report_cputime", off, "the CPU's time to launch a call in place of the call's time", ""},
	{"S", "report_timestamps", off, "a time stamp on each line", ""},
	// Before rccl-tests had the report of memory, its -M was what -A is now.
	{"M", "memory_report", off, "a report of the GPU memory in use, or in earlier rccl-tests for the algorithm and protocol of each size", ""},
	{"A", "output_algo_proto_channels", off, "the algorithm, protocol and channels of each size, which muster does not ask the library for", ""},
	// Before rccl-tests had --unalign, its -u was what -U is now.
	{"u", "unalign", []string{"0", "0,0,0,0"}, "misaligned buffers, or in earlier rccl-tests for a mask of compute units", ""},
	{"U", "cumask", []string{"0", "0,0,0,0"}, "a mask of compute units", ""},
	// -O 1 was both placements, and is now out of place only. muster's table has the figures for either.
	{"O", "out_of_place", []string{"1"}, "in-place calls only, but muster always measures both placements", ""},
	// 10 µs is the default of rccl-tests.
	{"q", "delay_inout_place", []string{"0", "10"}, "a pause between the two placements", ""},
	{"F", "cache_flush", off, "flushes of the instruction cache between calls", ""},
	{"E", "rotating_tensor", off, "buffers that rotate through more memory than the GPU's cache holds", ""},
	{"s", "stress_cycles", []string{"1"}, "repeats of the whole test", "use -N"},
	{"", "enable_multiranks", off, "several ranks on one GPU", ""},
	{"", "ranks_per_gpu", []string{"1"}, "several ranks on one GPU", ""},
	ctaPolicy,

	{"I", "per_iter_timing", off, "the times of single calls", "to measure them, add `per_iteration: true` to what --print-config prints, and use muster run"},
	{short: "K", long: "per_iter_skip"},

	{"D", "device_implementation", off, "the test's own kernels in place of the library's collective", ""},
	{short: "V", long: "device_cta_count"},
	{long: "gin_resource_sharing"},

	{"B", "device_timing", off, "times that are taken inside the test's own kernels", ""},
	{"H", "devtime_check", off, "a check of the kernels that -B times", "if these are mpirun's hosts, give them to --hosts"},
	{short: "L", long: "devtime_loop"}, {short: "W", long: "devtime_loop_mid"}, {short: "Q", long: "devtime_loop_large"},
	{short: "P", long: "devtime_skip"}, {short: "j", long: "devtime_skip_mid"}, {short: "k", long: "devtime_skip_large"},
}

func addVendorFlags(set *pflag.FlagSet) {
	for _, flag := range vendorFlags {
		set.StringP(flag.long, flag.short, "", "")
		set.Lookup(flag.long).Hidden = true
	}
}

func refuseVendorFlags(set *pflag.FlagSet) (mistakes []error) {
	for _, flag := range vendorFlags {
		if given := set.Lookup(flag.long); given.Changed {
			mistakes = append(mistakes, flag.refusal(given.Value.String()))
		}
	}
	return mistakes
}

// refusal is nil for a value that asks for what muster does anyway.
func (flag vendorFlag) refusal(value string) error {
	// The tests read numbers as C does, so 0x0 is 0.
	parts := strings.Split(strings.ToLower(value), ",")
	isNumber := false
	for i, part := range parts {
		if number, err := strconv.ParseInt(part, 0, 64); err == nil {
			parts[i], isNumber = strconv.FormatInt(number, 10), len(parts) == 1
		}
	}
	name := "--" + flag.long
	if flag.short != "" {
		name = fmt.Sprintf("-%s (%s)", flag.short, name)
	}
	switch {
	case flag.accepted == nil && isNumber, slices.Contains(flag.accepted, strings.Join(parts, ",")):
		return nil
	case flag.accepted == nil:
		return fmt.Errorf("%s: %q is not a number", name, value)
	}
	remedy := "muster accepts only " + flag.accepted[0]
	if flag.remedy != "" {
		remedy += "; " + flag.remedy
	}
	return fmt.Errorf("%s: %q asks for %s; %s", name, value, flag.asksFor, remedy)
}
