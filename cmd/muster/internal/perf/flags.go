package perf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"muster/config"
	"muster/schemas"
)

// Flags are the flags of muster perf, under rccl-tests' meanings.
type Flags struct {
	// args are the flags as they were typed.
	args                          []string
	collective                    schemas.Collective
	minBytes, maxBytes, stepBytes size

	stepFactor, gpus, iterations, warmups, cycles, checks int
	graphLaunches, timeoutSeconds, average, register      int
	datatype, op, root                                    string
	// rootRank is the rank that root names, or allRoots.
	rootRank int

	// reportFile is -J. The records of -Z go to recordsFile, which is -X, or formerly -x.
	reportFile, recordsFormat, recordsFile string
	// xValues has each -x, which has had four meanings, and envValues each --env.
	xValues, envValues []string
	// env is what those flags set for the ranks, and split is from the variables of the vendors' tests.
	env   schemas.Env
	split schemas.Split
	// outOfPlaceAsked says that -O 1 was given.
	outOfPlaceAsked bool

	connectTimeout, initTimeout, heartbeatTimeout time.Duration

	backend, envScript, envScriptLocal string
	ignoredChecks                      []string
	// OutputDir is where run.json goes.
	OutputDir string
}

// Endless reports whether the run goes on until it is interrupted.
func (f *Flags) Endless() bool { return f.cycles == 0 }

const allRoots = -1

const all = "all"

// flagSpellings are the names that flags have in other releases.
var flagSpellings = map[string]string{
	"hipgraph": "cudagraph", "output_format": "rccl_output_format", "memory": "memory_report", "delay": "delay_inout_place",
}

// AddFlags defines the flags in set. choice makes the value of a flag that takes one of a few words.
func AddFlags(set *pflag.FlagSet, choice func(value *string, choices []string) pflag.Value) *Flags {
	f := &Flags{minBytes: 32 << 20, maxBytes: 32 << 20, stepBytes: 1 << 20, backend: string(schemas.Auto)}
	set.SortFlags = false
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if usual, ok := flagSpellings[name]; ok {
			name = usual
		}
		return pflag.NormalizedName(name)
	})
	set.VarP(&f.minBytes, "minbytes", "b", "start at this size")
	set.VarP(&f.maxBytes, "maxbytes", "e", "end at this size, or at the largest one that fits in memory")
	set.VarP(&f.stepBytes, "stepbytes", "i", "add this to get the next size, unless -f is above 1")
	set.IntVarP(&f.stepFactor, "stepfactor", "f", 1, "multiply by this to get the next size")
	set.IntVarP(&f.gpus, "ngpus", "g", 1, "run this many ranks on each node, one for each GPU")
	set.IntVarP(&f.iterations, "iters", "n", 20, "time this many calls at each size")
	set.IntVarP(&f.warmups, "warmup_iters", "w", 1, "make this many untimed calls first at each size")
	set.IntVarP(&f.cycles, "run_cycles", "N", 1, "go through the sizes this many times; 0 goes on until Ctrl-C")
	set.IntVarP(&f.checks, "check", "c", 1, "check the data this many times for each size and placement")
	set.StringVarP(&f.datatype, "datatype", "d", string(schemas.Float), "use this data `type`, or all types")
	set.StringVarP(&f.op, "op", "o", string(schemas.Sum), "reduce with this `operation`: sum, prod, max, min, avg or all")
	set.StringVarP(&f.root, "root", "r", "0", "take this `rank` as the root, or all ranks in turn")
	set.IntVarP(&f.average, "average", "a", 1, "report rank 0's time (0), the mean (1), the minimum (2) or the maximum (3)")
	set.IntVarP(&f.graphLaunches, "cudagraph", "G", 0, "capture the calls in a graph, and time this many launches")
	set.IntVarP(&f.register, "local_register", "R", 0, "register the buffers locally (1) or symmetrically (2)")
	set.IntVarP(&f.timeoutSeconds, "timeout", "T", 0, "fail after this many `seconds` without progress (default 120, and more above 64 ranks)")
	set.StringVarP(&f.reportFile, "output_file", "J", "", "write the JSON report of nccl-tests to this `file`")
	set.VarP(choice(&f.recordsFormat, []string{"csv", "json"}), "rccl_output_format", "Z", "write the records of rccl-tests in this format")
	set.StringVarP(&f.recordsFile, "rccl_output_file", "X", "", "write the records of -Z to this `file`")
	addVendorFlags(set)

	set.StringArrayVar(&f.envValues, "env", nil, "set a variable for the ranks, as `NAME=VALUE`; NAME alone passes on its value from here")
	set.StringArrayVarP(&f.xValues, "former_output_file", "x", nil, "")
	set.Lookup("former_output_file").Hidden = true
	set.Var(choice(&f.backend, schemas.Auto.Choices()), "backend", "use this collective library")
	set.StringVar(&f.envScript, "env-script", "", "source this `file`, which is on the nodes, before the ranks start")
	set.StringVar(&f.envScriptLocal, "env-script-local", "", "send this `file` to the nodes, and source it before the ranks start")
	set.StringSliceVar(&f.ignoredChecks, "ignore-check", nil, "record the findings of these health `checks`, but fail nothing for them")
	set.DurationVar(&f.connectTimeout, "connect-timeout", 0, "wait this `long` to log in to a node (default 20s)")
	set.DurationVar(&f.initTimeout, "init-timeout", 0, "wait this `long` for the ranks to start and connect (default 2m, and more above 64 ranks)")
	set.DurationVar(&f.heartbeatTimeout, "heartbeat-timeout", 0, "wait this `long` for a sign of life from a node or a rank (default 10s)")
	set.StringVar(&f.OutputDir, "output-dir", "runs", "put the run in this `directory`")
	return f
}

// Settle refuses what muster does not do, and gives the other flags their plain meaning.
// args is the command line as it was typed, without the program's name.
func (f *Flags) Settle(set *pflag.FlagSet, collective string, args []string) error {
	mistakes := append([]error{refuseLaunchers()}, refuseVendorFlags(set)...)
	f.outOfPlaceAsked = set.Changed("out_of_place")
	note := func(what string, err error) {
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", what, err))
		}
	}
	f.args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "perf" || arg == collective })
	name, err := config.ParseScalar[schemas.CollectiveName](collective)
	f.collective = name.Collective()
	note("the collective", err)
	if f.datatype != all {
		datatype, err := config.ParseScalar[schemas.DataType](f.datatype)
		f.datatype = string(datatype)
		note("-d", err)
	}
	if f.op != all {
		op, err := config.ParseScalar[schemas.Op](f.op)
		f.op = string(op)
		note("-o", err)
	}
	f.rootRank = allRoots
	if f.root != all {
		root, err := strconv.ParseInt(f.root, 0, 32)
		f.rootRank = int(root)
		if err != nil {
			note("-r", errors.New("give a rank, or all"))
		}
	}
	note("-T", within(f.timeoutSeconds, 1000*3600))
	note("-a", within(f.average, len(schemas.AverageMean.Choices())-1))
	note("-R", within(f.register, len(schemas.RegisterNone.Choices())-1))
	note("-c", within(f.checks, 1_000_000))
	switch {
	case f.minBytes == 0 && f.stepFactor > 1:
		note("-b", errors.New("0 times -f stays 0 for ever; start at 1, or step with -i"))
	case f.minBytes == 0 && f.maxBytes < f.stepBytes:
		note("-e", errors.New("the only size would be 0, which shows nothing; raise it, or lower -i"))
	case f.maxBytes == 0:
		note("-e", errors.New("is 0; give the last size"))
	case f.stepBytes == 0 && f.stepFactor <= 1:
		note("-i", errors.New("is 0, so the sizes would never grow; raise it, or give -f"))
	}
	return errors.Join(append(mistakes, f.settleVariables(), f.settleFiles())...)
}

func within(value, limit int) error {
	if value < 0 || value > limit {
		return fmt.Errorf("is %d, but must be from 0 to %d", value, limit)
	}
	return nil
}

// settleFiles follows both generations of rccl-tests. --output_file once named the file of -Z, and now stands for -J.
func (f *Flags) settleFiles() error {
	if f.recordsFormat == "" || f.recordsFile != "" {
		return nil
	}
	isLong := func(arg string) bool { return strings.HasPrefix(arg, "--output_file") }
	if f.reportFile == "" || !slices.ContainsFunc(f.args, isLong) {
		return errors.New("-Z needs a file; give it with -X")
	}
	f.recordsFile, f.reportFile = f.reportFile, ""
	return nil
}

// A size is a size as rccl-tests reads it: any number, cut to whole bytes, and maybe a unit.
type size schemas.Size

var sizeText = regexp.MustCompile(`(?i)^([0-9.]+(?:e[+-]?[0-9]+)?) ?(?:([kmgt])(?:i?b|i)?|b)?$`)

func (s *size) String() string { return schemas.Size(*s).String() }
func (*size) Type() string     { return "size" }

func (s *size) Set(text string) error {
	if parts := sizeText.FindStringSubmatch(text); parts != nil {
		bytes, err := strconv.ParseFloat(parts[1], 64)
		if unit := strings.ToLower(parts[2]); unit != "" {
			bytes *= float64(int64(1024) << (10 * strings.Index("kmgt", unit)))
		}
		if err == nil && bytes < 1<<62 {
			*s = size(bytes)
			return nil
		}
	}
	return errors.New("write bytes, or a number with K, M or G (powers of 1024), such as 8 or 16G")
}
