package suite

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"muster/schemas"
)

// ConnectionInfo are what one rank's log has told of its latest connection. None of
// these lines is a stable interface, so a zero means only that none was seen.
type ConnectionInfo struct {
	// Path is NET, P2P or SHM.
	Path   string `json:",omitempty"`
	Device string `json:",omitempty"`
	schemas.Wiring
	// Scheduled says that IB-CAST's scheduler runs, and Splits that messages are split over the queue pairs. A message is
	// split once each queue pair would get SplitDataMin bytes of it.
	Scheduled, Splits bool         `json:",omitempty"`
	SplitDataMin      schemas.Size `json:",omitempty"`
	SchedulerLog      string       `json:",omitempty"`
}

// A Log reads one rank's lines.
type Log struct {
	seen    ConnectionInfo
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

// linePatterns are compiled on first use, since every worker and rank starts from this binary.
type linePatterns struct {
	info, channel, device, count, connecting, splitMin, splits, scheduled, logPath, weight *regexp.Regexp
}

var patterns = sync.OnceValue(func() linePatterns {
	return linePatterns{
		info:    regexp.MustCompile(`(\S*)(?: \[-?\d+\])? [NR]CCL INFO (.*)`),
		channel: regexp.MustCompile(`^Channel \S+ : (\d+)\[\w+\] -> (\d+)\[\w+\].* via (NET|P2P|SHM)(?:/[^/]+/(\d+))?`),
		device:  regexp.MustCompile(`Made virtual device \[(\d+)\] name=(\S+) .*ndevs=(\d)\b`),
		count:   regexp.MustCompile(`Max Nqps=(\d{1,4})\b`),
		// A sender logs each queue pair's address once it has created them all.
		connecting: regexp.MustCompile(` qp_num \d+ mtu \d+ `),
		splitMin:   regexp.MustCompile(`\(IB-CAST\) \w+_SPLIT_DATA_MIN set to (\d{1,9}) bytes`),
		splits:     regexp.MustCompile(`_IB_SPLIT_DATA_ON_QPS set by environment to [1-9]`),
		scheduled:  regexp.MustCompile(`\(IB-CAST\) (QP scheduler|\w+_QP_SCHED_ENABLE set to) enabled`),
		logPath:    regexp.MustCompile(`\(IB-CAST\) \w+_LOG_PATH: opened (.+)`),
		// The line's least and greatest weights are left out, since they cover the connection's whole life.
		weight: regexp.MustCompile(`(?m)^ *qp\[(\d{1,4})\]: dev\[\d+\]=(\S+) .* curW=([01]\.\d+) .* lat=(\d{1,20}\.\d+)us$`),
	}
})

// number reads digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// Take reads a line.
func (l *Log) Take(line string) {
	lines := patterns()
	info := lines.info.FindStringSubmatch(line)
	if info == nil {
		return
	}
	if l.devices == nil {
		l.devices = map[string]virtualDevice{}
		l.routes = map[[2]int]route{}
		l.created = map[string]int{}
	}
	thread, text := info[1], info[2]
	l.countQueuePairs(thread, text)

	on := func(pattern *regexp.Regexp, note func(match []string)) {
		match := pattern.FindStringSubmatch(text)
		if match != nil {
			note(match)
		}
	}
	on(lines.channel, func(m []string) { l.routes[[2]int{number(m[1]), number(m[2])}] = route{m[3], m[4]} })
	on(lines.device, func(m []string) { l.devices[m[1]] = virtualDevice{m[2], number(m[3])} })
	on(lines.count, func(m []string) { l.seen.QueuePairs = number(m[1]) })
	on(lines.splitMin, func(m []string) { l.seen.SplitDataMin = schemas.Size(number(m[1])) })
	on(lines.logPath, func(m []string) { l.seen.SchedulerLog = m[1] })
	on(lines.splits, func([]string) { l.seen.Splits = true })
	on(lines.scheduled, func([]string) { l.seen.Scheduled = true })
}

// countQueuePairs counts a connection's queue pairs from the lines that tell of their creation. Any other line may come
// between those, so a count is taken only when the thread goes on to connect them. If a library never logs that step,
// its count stays unknown.
func (l *Log) countQueuePairs(thread, text string) {
	switch {
	case strings.Contains(text, "SenderQpsCreate: QP created:"):
		l.created[thread]++
	case l.created[thread] > 0 && patterns().connecting.MatchString(text):
		l.seen.QueuePairs = l.created[thread]
		delete(l.created, thread)
	}
}

// ConnectionInfo returns what has been told so far, with the way from one rank to another.
func (l *Log) ConnectionInfo(from, to int) ConnectionInfo {
	route := l.routes[[2]int{from, to}]
	device := l.devices[route.device]
	seen := l.seen
	seen.Path = route.path
	seen.Device = device.name
	seen.FusedNICs = device.nics
	return seen
}

// Shares sums up a part of IB-CAST's scheduler log.
func Shares(rank int, text string) (shares []schemas.QueuePairShare) {
	type queuePair struct {
		index  int
		device string
	}
	weights, latencies := map[queuePair][]float64{}, map[queuePair][]float64{}
	for _, match := range patterns().weight.FindAllStringSubmatch(text, -1) {
		key := queuePair{number(match[1]), match[2]}
		weight, _ := strconv.ParseFloat(match[3], 64)
		latency, _ := strconv.ParseFloat(match[4], 64)
		weights[key] = append(weights[key], weight)
		latencies[key] = append(latencies[key], latency)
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
