package ccl

import (
	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/dl"
	"muster/runner/internal/node/gpu"
	"muster/runner/internal/node/rankstate"
	"muster/schemas"
)

// The values of ncclDataType_t and ncclRedOp_t, which both vendors share.
var (
	typeCodes = map[schemas.DataType]uintptr{
		schemas.Int8: 0, schemas.Uint8: 1, schemas.Int32: 2, schemas.Uint32: 3, schemas.Int64: 4, schemas.Uint64: 5,
		schemas.Half: 6, schemas.Float: 7, schemas.Double: 8, schemas.BFloat16: 9, schemas.FP8E4M3: 10, schemas.FP8E5M2: 11,
	}
	opCodes = map[schemas.Op]uintptr{schemas.Sum: 0, schemas.Prod: 1, schemas.Max: 2, schemas.Min: 3, schemas.Avg: 4}
)

type communicator struct {
	api     *library
	stream  *gpu.Stream
	tracker *rankstate.Tracker
	comm    uintptr
	ranks   int
	// unevenCounts holds alltoallv's four arrays, for the one call prepared last.
	unevenCounts []uintptr
	// loop is the running one, and loopArgs passes it to the assembly. They are here so that a launch allocates nothing.
	loop     loop
	loopArgs [1]uintptr
}

// setUp readies a new communicator for calls, and has the stream watch it for errors.
func (c *communicator) setUp() error {
	state, err := dl.OffHeap[int32](1)
	if err != nil {
		return err
	}
	query := c.api.asyncError.With(c.comm, dl.AddressOf(&state[0]))
	c.stream.Watch(func() error {
		if err := c.api.check(query.Name, query.Run()); err != nil {
			return err
		}
		return c.api.check("the running collective", state[0])
	})
	c.unevenCounts, err = dl.OffHeap[uintptr](4 * c.ranks)
	return err
}

func (c *communicator) plan(call backend.Call) []step {
	api := c.api
	count, datatype, op, root := uintptr(call.Count), typeCodes[call.DataType], opCodes[call.Op], uintptr(call.Root)
	single := func(s dl.Symbol, middle ...uintptr) []step {
		args := append(append([]uintptr{0, 0, count, datatype}, middle...), c.comm, c.stream.Handle)
		return []step{newStep(s, 0, 1, args...)}
	}
	// RCCL's own alltoall calls hang on a single GPU in some releases.
	ownAllToAll := c.ranks > 1 || c.stream.Vendor != gpu.AMD

	switch collective := call.Collective; {
	case collective == schemas.AllReduce:
		return single(api.allReduce, op)
	case collective == schemas.AllGather:
		return single(api.allGather)
	case collective == schemas.ReduceScatter:
		return single(api.reduceScatter, op)
	case collective == schemas.Broadcast:
		return single(api.broadcast, root)
	case collective == schemas.Reduce:
		return single(api.reduce, op, root)
	case collective == schemas.Gather && api.gather.Exists():
		return single(api.gather, root)
	case collective == schemas.Scatter && api.scatter.Exists():
		return single(api.scatter, root)
	case collective == schemas.AllToAll && api.allToAll.Exists() && ownAllToAll:
		return single(api.allToAll)
	case collective == schemas.AllToAllV && api.allToAllV.Exists() && ownAllToAll:
		return c.planUneven(call)
	default:
		return c.planGrouped(call)
	}
}

func (c *communicator) planGrouped(call backend.Call) []step {
	transfer := func(s dl.Symbol, sendArg, recvArg int, t backend.Transfer) step {
		count := uintptr(t.Bytes) / uintptr(call.DataType.Bytes())
		made := newStep(s, sendArg, recvArg, 0, count, typeCodes[call.DataType], uintptr(t.Peer), c.comm, c.stream.Handle)
		made.offset = uintptr(t.Offset)
		return made
	}
	steps := []step{newStep(c.api.groupStart, noArg, noArg)}
	for _, t := range call.Sends {
		steps = append(steps, transfer(c.api.send, 0, noArg, t))
	}
	for _, t := range call.Recvs {
		steps = append(steps, transfer(c.api.recv, noArg, 0, t))
	}
	return append(steps, newStep(c.api.groupEnd, noArg, noArg))
}

func (c *communicator) planUneven(call backend.Call) []step {
	clear(c.unevenCounts)
	width := uintptr(call.DataType.Bytes())
	tabulate := func(table []uintptr, transfers []backend.Transfer) (counts, displacements uintptr) {
		for _, t := range transfers {
			table[t.Peer], table[c.ranks+t.Peer] = uintptr(t.Bytes)/width, uintptr(t.Offset)/width
		}
		return dl.AddressOf(&table[0]), dl.AddressOf(&table[c.ranks])
	}
	sendCounts, sendDisplacements := tabulate(c.unevenCounts, call.Sends)
	recvCounts, recvDisplacements := tabulate(c.unevenCounts[2*c.ranks:], call.Recvs)
	args := []uintptr{0, sendCounts, sendDisplacements, 0, recvCounts, recvDisplacements, typeCodes[call.DataType], c.comm, c.stream.Handle}
	return []step{newStep(c.api.allToAllV, 0, 3, args...)}
}
