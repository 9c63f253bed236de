package schemas

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Case is one collective with one set of parameters, and what became of it.
type Case struct {
	// The id that CVS gives the case; it depends on the order in the config.
	CaseID string `json:"case_id"`
	// Made from the parameters alone, to join cases of different runs.
	Key      string     `json:"key"`
	Name     string     `json:"name"`
	Resolved Resolved   `json:"resolved"`
	Status   CaseStatus `json:"status"`
	// The name of the case's stage. This and the next two are absent where the run records no stage.
	Stage string `json:"stage,omitempty"`
	// The nodes that the case ran on, in the order of their ranks.
	Nodes []string `json:"nodes,omitempty"`
	// How much of the case's work was done.
	Progress Progress `json:"progress,omitempty"`
	// Why the case failed or was skipped.
	Error string `json:"error,omitempty"`
	// Where it broke, for a crash, a hang or wrong data.
	Failure    *Failure   `json:"failure,omitempty"`
	Validation Validation `json:"validation"`
	Checks     []Check    `json:"checks"`
	Observed   Observed   `json:"observed,omitzero"`
	Metrics    Metrics    `json:"metrics"`
	// For a case of `muster transport`: what it did and saw.
	Transport *TransportCase `json:"transport,omitempty"`
	// For a case of `muster ab`: whose it is.
	Side Side `json:"side,omitempty"`
	// For an imported case: where it was read.
	Source *CaseSource `json:"source,omitempty"`
}

// Resolved is everything that a case was run with.
type Resolved struct {
	Collective CollectiveName `json:"collective"`
	// Absent, like the op and the root, for an imported test that died before naming it.
	DataType DataType `json:"datatype,omitempty"`
	// Absent for a collective without a reduction.
	Op Op `json:"op,omitempty"`
	// Absent for a collective without a root.
	Root      *int `json:"root,omitempty"`
	StartSize Size `json:"start_size"`
	EndSize   Size `json:"end_size"`
	// 0 if the sizes are given by one of the next two.
	StepFactor int    `json:"step_factor"`
	StepBytes  Size   `json:"step_bytes,omitempty"`
	Sizes      []Size `json:"sizes,omitempty"`
	// Whether a size of 0 comes before the others.
	EmptyMessage bool `json:"empty_message,omitempty"`
	Warmups      int  `json:"warmups"`
	Iterations   int  `json:"iterations"`
	// 0 in a soak, which has a duration instead.
	Cycles        int          `json:"cycles"`
	Duration      Duration     `json:"duration,omitempty"`
	GraphLaunches int          `json:"graph_launches,omitempty"`
	Register      Registration `json:"register,omitempty"`
	PerIteration  bool         `json:"per_iteration,omitempty"`
	Split         Split        `json:"split,omitempty"`
	// Absent for the mean.
	Average        Average `json:"average,omitempty"`
	SkipDataCheck  bool    `json:"skip_data_check,omitempty"`
	ExtraChecks    int     `json:"extra_checks,omitempty"`
	CheckEveryCall bool    `json:"check_every_call,omitempty"`
	// For an imported case: a row's time is only what the CPU took to launch a call.
	CPUTime bool `json:"cpu_time,omitempty"`
	Env     Env  `json:"env"`
}

// Key words the parameters that must be the same for two cases' rows to compare.
func (r Resolved) Key() string {
	parts := []string{string(r.Collective.Collective())}
	add := func(applies bool, part string) {
		if applies {
			parts = append(parts, part)
		}
	}
	add(r.DataType != "", string(r.DataType))
	add(r.Op != "", string(r.Op))
	if r.Root != nil {
		parts = append(parts, "root="+strconv.Itoa(*r.Root))
	}
	add(r.Split != "", "split="+string(r.Split))
	add(r.GraphLaunches > 0, "graph")
	add(r.Register != "", "register="+string(r.Register))
	add(r.Average != "", "average="+string(r.Average))
	add(r.CheckEveryCall, "check_every_call")
	add(r.CPUTime, "cpu_time")
	add(len(r.Env) > 0, r.Env.String())
	return strings.Join(parts, " ")
}

// RequestedSizes lists the case's sizes, ascending.
func (r Resolved) RequestedSizes() []Size {
	var sizes []Size
	if r.EmptyMessage {
		sizes = []Size{0}
	}
	if len(r.Sizes) > 0 {
		return slices.Concat(sizes, r.Sizes)
	}
	for size, last := r.StartSize, Size(0); size > last && size <= r.EndSize; {
		sizes = append(sizes, size)
		last, size = size, max(size*Size(r.StepFactor), size+r.StepBytes)
	}
	return sizes
}

// CaseStatus is the verdict on a case.
type CaseStatus string

// The states of a case, and of each entry of its [Validation].
const (
	CasePassed  CaseStatus = "passed"
	CaseFailed  CaseStatus = "failed"
	CaseSkipped CaseStatus = "skipped"
)

// Choices lists the valid values.
func (CaseStatus) Choices() []string { return names(CasePassed, CaseFailed, CaseSkipped) }

// Validation sums up the checks under CVS's names.
type Validation struct {
	Parse           CaseStatus `json:"parse"`
	Schema          CaseStatus `json:"schema"`
	ThresholdsBusBW CaseStatus `json:"thresholds_bus_bw"`
	BWDip           CaseStatus `json:"bw_dip"`
	LatDip          CaseStatus `json:"lat_dip"`
}

// Observed is how the case really ran, which its variables may have changed.
type Observed struct {
	// The library on the first node.
	Library *Library `json:"library,omitempty"`
	// The networks that the library chose, by its own names.
	Transports []string `json:"transports,omitempty"`
	// Where outputs were compared: "device", or "host" and the reason.
	DataCheck string `json:"data_check,omitempty"`
	// For a reduction of 8-bit floats over several ranks.
	FP8Encoding FP8Encoding `json:"fp8_encoding,omitempty"`
}

// Metrics holds a case's measurements.
type Metrics struct {
	// One row for each cycle, size and placement. A soak keeps only the worst
	// cycle of each size and placement.
	Rows []Row `json:"rows"`
	Soak *Soak `json:"soak,omitempty"`
}

// Row is one measurement, with the field names of rccl-tests.
type Row struct {
	NumCycle int    `json:"numCycle"`
	Name     string `json:"name"`
	// The bytes of the message after rounding.
	Size  Size     `json:"size"`
	Type  DataType `json:"type"`
	RedOp string   `json:"redop"`
	// 0 or 1.
	InPlace int `json:"inPlace"`
	// Microseconds for one call: the mean over ranks, unless the case has another average.
	Time float64 `json:"time"`
	// GB/s, with 1 GB = 1e9 bytes.
	AlgBW float64 `json:"algBw"`
	BusBW float64 `json:"busBw"`
	// Wrong elements over all ranks; null when the output was not checked.
	Wrong        *int64 `json:"wrong" jsonschema:"nullable"`
	Nodes        int    `json:"nodes"`
	Ranks        int    `json:"ranks"`
	RanksPerNode int    `json:"ranksPerNode"`
	GPUsPerRank  int    `json:"gpusPerRank"`
	// The size before rounding; thresholds match on it.
	RequestedSize Size `json:"requestedSize"`
	// The element count that the library was given.
	Count int64 `json:"count"`
	// The fastest and the slowest rank's time. These three are 0 in an imported row.
	TimeMin     float64 `json:"timeMin"`
	TimeMax     float64 `json:"timeMax"`
	SlowestRank int     `json:"slowestRank"`
	// With a split: the row's group, numbered by first rank. Ranks and nodes are then the group's.
	Group *int `json:"group,omitempty"`
	// With per_iteration: microseconds for single calls, each taken from its slowest rank.
	IterP50 float64 `json:"iterP50,omitempty"`
	IterP99 float64 `json:"iterP99,omitempty"`
	IterMax float64 `json:"iterMax,omitempty"`
	CallCounts
}

// CallCounts says how many calls the data check saw. It is absent from imported rows and from releases up to 0.2.0.
type CallCounts struct {
	// The timed calls and those made only to be checked, but not the warm-up.
	Calls int64 `json:"calls,omitempty"`
	// The calls whose whole output was compared.
	CallsCompared int64 `json:"callsCompared,omitempty"`
	// Further calls that were shown to have worked by a part of their output, or by an output that they share.
	CallsSampled int64 `json:"callsSampled,omitempty"`
}

// AddCalls adds other counts to these.
func (c *CallCounts) AddCalls(other CallCounts) {
	c.Calls += other.Calls
	c.CallsCompared += other.CallsCompared
	c.CallsSampled += other.CallsSampled
}

// TotalCalls counts the calls of all cycles, sizes, placements and groups.
func (m Metrics) TotalCalls() (total CallCounts) {
	if m.Soak != nil {
		return m.Soak.CallCounts
	}
	for _, row := range m.Rows {
		total.AddCalls(row.CallCounts)
	}
	return total
}

// RankRow is one rank's share of a row, as raw/<case_id>.json lists it.
type RankRow struct {
	NumCycle      int     `json:"numCycle"`
	RequestedSize Size    `json:"requestedSize"`
	InPlace       int     `json:"inPlace"`
	Node          string  `json:"node"`
	Rank          int     `json:"rank"`
	Time          float64 `json:"time"`
	Wrong         *int64  `json:"wrong"`
}

// Soak sums up the cycles of a case in bounded space.
type Soak struct {
	Cycles       int        `json:"cycles"`
	FailedCycles int        `json:"failed_cycles"`
	Sizes        []SoakSize `json:"sizes"`
	// The largest size over time, thinned to its slowest cycles.
	Series []SoakPoint `json:"series"`
	// The placement that the series follows: 1 if the gates judge only in place, and otherwise 0.
	SeriesInPlace int `json:"series_in_place,omitempty"`
	// Until the soak has ended, for each of the sizes: the count of cycles by time, from which
	// a resumed run goes on. The key k stands for 1.005 to the power of k microseconds.
	Histograms []map[int]int `json:"histograms,omitempty"`
	// The first failed cycles.
	Failures []SoakFailure `json:"failures"`
	// Over all cycles, sizes and placements.
	CallCounts
	// Absent if no ranks lived long enough to be watched.
	Memory *SoakMemory `json:"memory,omitempty"`
}

// SoakSize is the spread of one size and placement over all cycles.
type SoakSize struct {
	RequestedSize Size   `json:"requested_size"`
	InPlace       int    `json:"in_place"`
	Group         *int   `json:"group,omitempty"`
	TimeUS        Spread `json:"time_us"`
	BusBW         Spread `json:"bus_bw"`
	WorstCycle    int    `json:"worst_cycle"`
}

// Spread has an exact minimum and maximum, and a median within 0.25%.
type Spread struct {
	Min    float64 `json:"min"`
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}

// SoakPoint is the slowest of some consecutive cycles.
type SoakPoint struct {
	Cycle          int     `json:"cycle"`
	ElapsedSeconds float64 `json:"elapsed_seconds"`
	TimeUS         float64 `json:"time_us"`
	BusBW          float64 `json:"bus_bw"`
}

// SoakFailure is one failed cycle.
type SoakFailure struct {
	Cycle          int     `json:"cycle"`
	ElapsedSeconds float64 `json:"elapsed_seconds"`
	Error          string  `json:"error"`
	// When the cycle ended, by the runner's clock. Absent before release 0.3.0.
	At time.Time `json:"at,omitzero"`
}
