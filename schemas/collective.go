package schemas

import "strings"

// Collective is a communication pattern.
type Collective string

// The collectives.
const (
	AllReduce     Collective = "all_reduce"
	AllGather     Collective = "all_gather"
	ReduceScatter Collective = "reduce_scatter"
	Broadcast     Collective = "broadcast"
	Reduce        Collective = "reduce"
	Gather        Collective = "gather"
	Scatter       Collective = "scatter"
	SendRecv      Collective = "sendrecv"
	AllToAll      Collective = "alltoall"
	AllToAllV     Collective = "alltoallv"
)

// Collectives lists every collective.
func Collectives() []Collective {
	return []Collective{AllReduce, AllGather, ReduceScatter, Broadcast, Reduce, Gather, Scatter, SendRecv, AllToAll, AllToAllV}
}

type collectiveTraits struct {
	rowName string
	reduces bool
	rooted  bool
	// perRank collectives cut the message into one block for each rank.
	perRank bool
	// overwritesInput collectives have no defined result in place.
	overwritesInput bool
}

var collectives = map[Collective]collectiveTraits{
	AllReduce:     {rowName: "AllReduce", reduces: true},
	AllGather:     {rowName: "AllGather", perRank: true},
	ReduceScatter: {rowName: "ReduceScatter", reduces: true, perRank: true},
	Broadcast:     {rowName: "Broadcast", rooted: true},
	Reduce:        {rowName: "Reduce", reduces: true, rooted: true},
	Gather:        {rowName: "Gather", rooted: true, perRank: true},
	Scatter:       {rowName: "Scatter", rooted: true, perRank: true},
	SendRecv:      {rowName: "SendRecv", overwritesInput: true},
	AllToAll:      {rowName: "AllToAll", perRank: true, overwritesInput: true},
	AllToAllV:     {rowName: "AllToAllV", perRank: true, overwritesInput: true},
}

// RowName is the collective's name in a result row.
func (c Collective) RowName() string { return collectives[c].rowName }

// Reduces reports whether the collective takes an operation.
func (c Collective) Reduces() bool { return collectives[c].reduces }

// Rooted reports whether the collective takes a root rank.
func (c Collective) Rooted() bool { return collectives[c].rooted }

// PerRank reports whether the collective cuts the message into one block for each rank.
func (c Collective) PerRank() bool { return collectives[c].perRank }

// CheckableInPlace reports whether the in-place call has a defined result.
func (c Collective) CheckableInPlace() bool { return !collectives[c].overwritesInput }

// Extent rounds a requested size as nccl-tests does. It returns the bytes that
// the message really has, and the element count that the library is given.
func (c Collective) Extent(requested Size, datatype DataType, ranks int) (size Size, count int64) {
	const blockAlignment = 16
	width := int64(datatype.Bytes())
	count = int64(requested) / width
	if !collectives[c].perRank {
		return Size(count * width), count
	}
	count = count / int64(ranks) &^ (blockAlignment/width - 1)
	return Size(count * width * int64(ranks)), count
}

// BusFactor turns algorithm bandwidth into bus bandwidth.
func (c Collective) BusFactor(ranks int) float64 {
	remoteShare := float64(ranks-1) / float64(ranks)
	switch {
	case c == AllReduce:
		return 2 * remoteShare
	case collectives[c].perRank:
		return remoteShare
	default:
		return 1
	}
}

const perfSuffix = "_perf"

// CollectiveName is a collective as a config spells it, with or without
// "_perf". Case ids keep that spelling.
type CollectiveName string

// Collective is the collective that the name stands for.
func (n CollectiveName) Collective() Collective {
	return Collective(strings.TrimSuffix(string(n), perfSuffix))
}

// Choices lists the valid values.
func (CollectiveName) Choices() []string {
	var names []string
	for _, suffix := range []string{"", perfSuffix} {
		for _, c := range Collectives() {
			names = append(names, string(c)+suffix)
		}
	}
	return names
}
