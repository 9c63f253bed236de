package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// A report is the file of -J. A test that is stopped closes it where it stands, with nulls.
type report struct {
	StartTime   string `json:"start_time"`
	Args, Env   []string
	NCCLVersion scalar `json:"nccl_version"`
	// Muster is only in those of muster perf.
	Muster map[string]string
	Config *struct {
		NThreads, NGPUs, Iterations, Validation, Graph scalar

		MinimumBytes scalar `json:"minimum_bytes"`
		MaximumBytes scalar `json:"maximum_bytes"`
		StepFactor   scalar `json:"step_factor"`
		StepBytes    scalar `json:"step_bytes"`
		WarmupIters  scalar `json:"warmup_iters"`
		Devices      []struct {
			Rank, Group, Hostname scalar
			BusID                 scalar `json:"device_hex"`
			Model                 scalar `json:"device_info"`
		}
	}
	Results []struct {
		Size, Count, Type, RedOp, Root scalar

		OutOfPlace *reportFigures `json:"out_of_place"`
		InPlace    *reportFigures `json:"in_place"`
	}
	OutOfBounds *reportVerdict `json:"out_of_bounds"`
	Average     reportVerdict  `json:"average_bus_bandwidth"`
	// Misspelt is the same, before 2026-02.
	Misspelt reportVerdict `json:"average_bus_bandwidith"` //nolint:misspell // the format's own
	Errors   []string
}

type reportFigures struct {
	Time, NWrong scalar
	CPUTime      scalar `json:"cpu_time"`
	AlgBW        scalar `json:"alg_bw"`
	BusBW        scalar `json:"bus_bw"`
}

type reportVerdict struct{ Count, Okay scalar }

func (in *input) readReport(document []byte) ([]*test, error) {
	var r report
	if err := json.Unmarshal(document, &r); err != nil {
		return nil, fmt.Errorf("this is not what -J writes: %w", err)
	}
	in.record.Format, in.record.MeasuredAt = schemas.ImportJSONReport, r.StartTime
	t := in.newTest(0)
	t.lowersSilently = r.Muster == nil
	env := schemas.Env{}
	for _, setting := range r.Env {
		name, value, _ := strings.Cut(setting, "=")
		env[schemas.Variable(name)] = value
	}
	t.capture(env)
	t.readArguments(r.Args)
	if r.NCCLVersion.whole() > 0 {
		t.setLibrary(strconv.Itoa(r.NCCLVersion.whole()))
	}
	for name, value := range r.Muster {
		t.setting(name, value)
	}
	t.readReportConfig(&r)

	for _, result := range r.Results {
		for inPlace, figures := range []*reportFigures{result.OutOfPlace, result.InPlace} {
			if figures == nil {
				continue
			}
			if t.placements[inPlace] = true; figures.CPUTime != "" {
				t.setCPUTime()
			}
			t.add(0, cells{
				string(result.Size), string(result.Count), string(result.Type), string(result.RedOp), string(result.Root), inPlace,
				string(cmp.Or(figures.Time, figures.CPUTime)), string(figures.AlgBW), string(figures.BusBW), string(figures.NWrong),
			})
		}
	}
	if r.OutOfBounds == nil {
		t.failf(0, "the report stops before the test's verdict")
	} else {
		t.outOfBounds = r.OutOfBounds.Okay != "true" && r.OutOfBounds.Okay != "unchecked" || !r.OutOfBounds.Count.is(0)
	}
	if r.Average.Okay == "false" || r.Misspelt.Okay == "false" {
		t.failf(0, "the test says that its average bus bandwidth is too low")
	}
	for _, message := range r.Errors {
		if message = withoutSecrets(message, env); r.OutOfBounds == nil && message != "" {
			t.failf(0, "%s", message)
		} else {
			t.noteLastError(message)
		}
	}
	return []*test{t}, nil
}

func (t *test) readReportConfig(r *report) {
	c := r.Config
	if c == nil {
		return
	}
	if c.MaximumBytes != "" {
		t.setRange(schemas.Size(c.MinimumBytes.whole()), schemas.Size(c.MaximumBytes.whole()), c.StepFactor.whole(), schemas.Size(c.StepBytes.whole()))
	}
	if c.Validation != "" {
		t.setChecks(c.Validation.whole())
	}
	t.resolved.Warmups, t.resolved.Iterations, t.resolved.GraphLaunches = c.WarmupIters.whole(), c.Iterations.whole(), c.Graph.whole()
	var devices []device
	for _, d := range c.Devices {
		devices = append(devices, device{d.Rank.whole(), d.Group.whole(), string(d.Hostname), schemas.GPU{BusID: string(d.BusID), Model: string(d.Model)}})
	}
	t.setDevices(devices, min(c.NThreads.whole(), mostRanks)*min(c.NGPUs.whole(), mostRanks))
}

// readArguments takes the program, and the flags that the rest of a report says nothing of.
func (t *test) readArguments(args []string) {
	if len(args) == 0 {
		return
	}
	t.setProgram(args[0])
	for _, flag := range []struct {
		short, long, setting string
		choices              []string
	}{
		{"-R", "--local_register", "register", t.resolved.Register.Choices()},
		{"-a", "--average", "average", t.resolved.Average.Choices()},
	} {
		for i, arg := range slices.Backward(args) {
			value, given := strings.CutPrefix(arg, flag.short)
			if !given {
				value, given = strings.CutPrefix(arg, flag.long)
			}
			if !given {
				continue
			}
			if value = strings.TrimPrefix(value, "="); value == "" && i+1 < len(args) {
				value = args[i+1]
			}
			if isDigits(value) && whole(value) < len(flag.choices) {
				t.setting(flag.setting, flag.choices[whole(value)])
			}
			break
		}
	}
}
