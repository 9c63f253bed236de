package suite

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"muster/schemas"
)

// Sightings are what one rank's log has told of its latest connection. None of
// these lines is a stable interface, so a zero means only that none was seen.
type Sightings struct {
	// Path is NET, P2P or SHM.
	Path   string `json:",omitempty"`
	Device string `json:",omitempty"`
	schemas.Wiring
	// Of IB-CAST's scheduler: whether it runs, splits messages, and from how many bytes a queue pair.
	Scheduled, Splits bool         `json:",omitempty"`
	SplitDataMin      schemas.Size `json:",omitempty"`
	SchedulerLog      string       `json:",omitempty"`
}

// A Log reads one rank's lines.
type Log struct {
	seen    Sightings
	devices map[string]virtualDevice
	// routes has the latest channel from one rank to another.
	routes map[[2]int]route
	// created counts, for each thread, the queue pairs of the connection that it is making.
	created map[string]int
}

type route struct{ path, device string }

type virtualDevice struct {
	name string
	nics int
}

var (
	infoLine      = regexp.MustCompile(`(\S*)(?: \[-?\d+\])? [NR]CCL INFO (.*)`)
	channelLine   = regexp.MustCompile(`^Channel \S+ : (\d+)\[\w+\] -> (\d+)\[\w+\].* via (NET|P2P|SHM)(?:/[^/]+/(\d+))?`)
	deviceLine    = regexp.MustCompile(`Made virtual device \[(\d+)\] name=(\S+) .*ndevs=(\d)\b`)
	countLine     = regexp.MustCompile(`Max Nqps=(\d{1,4})\b`)
	splitMinLine  = regexp.MustCompile(`\(IB-CAST\) \w+_SPLIT_DATA_MIN set to (\d{1,9}) bytes`)
	splitsLine    = regexp.MustCompile(`_IB_SPLIT_DATA_ON_QPS set by environment to [1-9]`)
	scheduledLine = regexp.MustCompile(`\(IB-CAST\) \w+_QP_SCHED_ENABLE set to enabled`)
	logPathLine   = regexp.MustCompile(`\(IB-CAST\) \w+_LOG_PATH: opened (.+)`)
)

// number reads digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// Take reads a line.
func (l *Log) Take(line string) {
	info := infoLine.FindStringSubmatch(line)
	if info == nil {
		return
	}
	if l.devices == nil {
		l.devices, l.routes, l.created = map[string]virtualDevice{}, map[[2]int]route{}, map[string]int{}
	}
	thread, text := info[1], info[2]
	if strings.Contains(text, "SenderQpsCreate: QP created:") {
		l.created[thread]++
		l.seen.QueuePairs = l.created[thread]
		return
	}
	delete(l.created, thread)

	if match := channelLine.FindStringSubmatch(text); match != nil {
		l.routes[[2]int{number(match[1]), number(match[2])}] = route{match[3], match[4]}
	} else if match := deviceLine.FindStringSubmatch(text); match != nil {
		l.devices[match[1]] = virtualDevice{match[2], number(match[3])}
	} else if match := countLine.FindStringSubmatch(text); match != nil {
		l.seen.QueuePairs = number(match[1])
	} else if match := splitMinLine.FindStringSubmatch(text); match != nil {
		l.seen.SplitDataMin = schemas.Size(number(match[1]))
	} else if match := logPathLine.FindStringSubmatch(text); match != nil {
		l.seen.SchedulerLog = match[1]
	}
	l.seen.Splits = l.seen.Splits || splitsLine.MatchString(text)
	l.seen.Scheduled = l.seen.Scheduled || scheduledLine.MatchString(text)
}

// Sightings returns what has been told so far, with the way from one rank to another.
func (l *Log) Sightings(from, to int) Sightings {
	seen, route := l.seen, l.routes[[2]int{from, to}]
	device := l.devices[route.device]
	seen.Path, seen.Device, seen.FusedNICs = route.path, device.name, device.nics
	return seen
}

// The line's least and greatest weights are left out, since they cover the connection's whole life.
var weightLine = regexp.MustCompile(`(?m)^ *qp\[(\d{1,4})\]: dev\[\d+\]=(\S+) .* curW=([01]\.\d+) .* lat=(\d{1,20}\.\d+)us$`)

// Shares sums up a part of IB-CAST's scheduler log.
func Shares(rank int, text string) (shares []schemas.QueuePairShare) {
	type queuePair struct {
		index  int
		device string
	}
	weights, latencies := map[queuePair][]float64{}, map[queuePair][]float64{}
	for _, match := range weightLine.FindAllStringSubmatch(text, -1) {
		key := queuePair{number(match[1]), match[2]}
		weight, _ := strconv.ParseFloat(match[3], 64)
		latency, _ := strconv.ParseFloat(match[4], 64)
		weights[key], latencies[key] = append(weights[key], weight), append(latencies[key], latency)
	}
	for key, seen := range weights {
		shares = append(shares, schemas.QueuePairShare{
			Rank: rank, QueuePair: key.index, Device: key.device,
			Share: mean(seen), Min: slices.Min(seen), Max: slices.Max(seen), LatencyUS: mean(latencies[key]),
		})
	}
	slices.SortFunc(shares, func(a, b schemas.QueuePairShare) int {
		return cmp.Or(a.QueuePair-b.QueuePair, strings.Compare(a.Device, b.Device))
	})
	return shares
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}
