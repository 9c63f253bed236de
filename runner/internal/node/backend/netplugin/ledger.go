package netplugin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// maxQueuePairs is the length of the tables in the scheduler's state.
const maxQueuePairs = 128

// ledgerFunctions are IB-CAST's inspection API.
func ledgerFunctions() []function { return []function{fnGetSchedState, fnSetTokens, fnSetSchedParms} }

// WhyNoLedger says why the token ledger cannot be inspected, or nothing if it can.
func (p *Plugin) WhyNoLedger() string {
	for _, f := range ledgerFunctions() {
		if p.table[f] == 0 {
			return fmt.Sprintf("the transport %s has no %v; the ledger tests need `builtin: ib-cast` and %s", p.Name, f, debugBuild)
		}
	}
	return ""
}

// SchedulerSettings decide which sends take a token.
type SchedulerSettings struct {
	Enabled, RoundRobin, Splits bool
	// SplitDataMin is the least that each queue pair gets of a message that is split.
	SplitDataMin uint32
}

// Tokens is a table of the ledger.
type Tokens struct {
	// ByQueuePair has a count for each queue pair of the connection.
	ByQueuePair []int
	// Total is the scheduler's own sum of them.
	Total int
}

// Equal reports whether two tables are the same.
func (t Tokens) Equal(other Tokens) bool {
	return t.Total == other.Total && slices.Equal(t.ByQueuePair, other.ByQueuePair)
}

// NewTokens returns a table with the right total.
func NewTokens(byQueuePair []int) Tokens {
	tokens := Tokens{ByQueuePair: slices.Clone(byQueuePair)}
	for _, count := range byQueuePair {
		tokens.Total += count
	}
	return tokens
}

// SchedulerState is the state of one sender's scheduler.
type SchedulerState struct {
	SchedulerSettings
	QueuePairs int
	// Sends take tokens from Active. Once that is empty, the next send refills it from Initial.
	Initial, Active Tokens
	cursor          int
	armed           bool
}

// A stateLayout has the size of struct ncclIbCastSchedState and the offsets of its fields. A table is its total and
// then its counts, and flags is the first of schedEnable, doWrr and splitData. The count of queue pairs comes first.
type stateLayout struct {
	bytes, cursor, initial, active, splitDataMin, armed, flags int
}

// knownLayouts are those that RCCL's headers have had, the newest first. The structure itself has no version.
func knownLayouts() []stateLayout {
	return []stateLayout{
		{bytes: 1048, cursor: 4, initial: 8, active: 524, splitDataMin: 1040, armed: 1044, flags: 1045},
		{bytes: 1052, armed: 4, cursor: 8, initial: 12, active: 528, flags: 1044, splitDataMin: 1048},
	}
}

func intAt(raw []byte, offset int) int { return int(int32(binary.NativeEndian.Uint32(raw[offset:]))) }

func (l stateLayout) decode(raw []byte) SchedulerState {
	queuePairs := intAt(raw, 0)
	table := func(offset int) Tokens {
		tokens := Tokens{Total: intAt(raw, offset)}
		for i := range min(queuePairs, maxQueuePairs) {
			tokens.ByQueuePair = append(tokens.ByQueuePair, intAt(raw, offset+4+4*i))
		}
		return tokens
	}
	return SchedulerState{
		SchedulerSettings: SchedulerSettings{
			Enabled:      raw[l.flags] != 0,
			RoundRobin:   raw[l.flags+1] != 0,
			Splits:       raw[l.flags+2] != 0,
			SplitDataMin: binary.NativeEndian.Uint32(raw[l.splitDataMin:]),
		},
		QueuePairs: queuePairs,
		Initial:    table(l.initial),
		Active:     table(l.active),
		cursor:     intAt(raw, l.cursor),
		armed:      raw[l.armed] != 0,
	}
}

// A Ledger gives access to the scheduler of one sender, on the thread of its caller.
type Ledger struct {
	caller *Caller
	sender Comm
	layout stateLayout
}

// OpenLedger confirms the layout of the scheduler's state by setting values and reading them back. It then restores
// the settings, but leaves tokens of its own. The sender must have sent a message, since the first send loads the
// settings. The error is an [UnreachableError] if no known layout fits, and the sender must then not be used again.
func (c *Caller) OpenLedger(sender Comm) (*Ledger, error) {
	ledger := &Ledger{caller: c, sender: sender, layout: knownLayouts()[0]}
	_, err := ledger.Read()
	if err != nil {
		return nil, err
	}
	// Only the layout that the probes confirm can tell what the settings were, so the bytes are kept.
	original := slices.Clone(c.args.schedulerState[:])
	for _, layout := range knownLayouts() {
		ledger.layout = layout
		state := layout.decode(original)
		fits, err := ledger.probe(state.QueuePairs)
		if err != nil {
			return nil, err
		}
		if fits {
			return ledger, ledger.configure(state.SchedulerSettings)
		}
	}
	return nil, unreachable("cannot confirm the layout of ncclIbCastSchedState: in none that muster knows do the values that it sets come back")
}

// probe reports whether values that are set come back where the ledger's layout expects them.
func (l *Ledger) probe(queuePairs int) (fits bool, err error) {
	if queuePairs < 1 || queuePairs > maxQueuePairs {
		return false, nil
	}
	// Each flag is the only true one once, so that no two can be mistaken for each other.
	for round, settings := range []SchedulerSettings{
		{Enabled: true, SplitDataMin: 0x12345678},
		{RoundRobin: true, SplitDataMin: 0x0a0b0c0d},
		{Splits: true, SplitDataMin: 0x01020304},
	} {
		counts := make([]int, queuePairs)
		for i := range counts {
			counts[i] = 1000*(round+1) + 7*i
		}
		err := l.Arm(counts)
		var refusal ResultError
		if errors.As(err, &refusal) && refusal.result == invalidArgument {
			return false, nil // What was read as the count of queue pairs is something else.
		}
		if err != nil {
			return false, err
		}
		err = l.configure(settings)
		if err != nil {
			return false, err
		}
		setFence(l.caller.args.schedulerState[:], l.layout.bytes)
		state, err := l.Read()
		if err != nil {
			return false, err
		}
		tokens := NewTokens(counts)
		tablesFit := state.Initial.Equal(tokens) && state.Active.Equal(tokens) && state.armed && state.cursor == 0
		if !tablesFit || state.SchedulerSettings != settings || !fenceHolds(l.caller.args.schedulerState[:], l.layout.bytes) {
			return false, nil
		}
	}
	return true, nil
}

// Read returns the scheduler's state.
func (l *Ledger) Read() (SchedulerState, error) {
	raw := l.caller.args.schedulerState[:]
	clear(raw[:l.layout.bytes])
	err := l.caller.call(fnGetSchedState, uintptr(l.sender), address(&raw[0]))
	return l.layout.decode(raw), err
}

// Arm sets both tables to a count for each queue pair. The next token is then the first queue pair's.
func (l *Ledger) Arm(counts []int) error {
	tokens := &l.caller.args.tokens
	for i, count := range counts {
		tokens[i] = int32(count)
	}
	return l.caller.call(fnSetTokens, uintptr(l.sender), address(tokens), uintptr(len(counts)))
}

func (l *Ledger) configure(s SchedulerSettings) error {
	return l.caller.call(fnSetSchedParms, uintptr(l.sender), cBool(s.Enabled), cBool(s.RoundRobin), cBool(s.Splits), uintptr(s.SplitDataMin))
}

func cBool(value bool) uintptr {
	if value {
		return 1
	}
	return 0
}
