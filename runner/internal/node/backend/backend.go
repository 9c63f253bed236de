// Package backend is what the benchmark needs of a collective library.
package backend

import (
	"cmp"
	"errors"
	"iter"

	"muster/runner/internal/node/pattern"
	"muster/schemas"
)

// A Backend is one rank's memory and communicator. It is used from one OS
// thread. After any error the process must end without Close, because an
// operation may still be touching the memory.
type Backend interface {
	// Info describes what was loaded.
	Info() Info
	// Join forms the communicator. It returns once all ranks have joined, or sooner.
	Join(Rendezvous) error
	// Facts is what the rank itself can tell once it has joined. The worker adds what the library logs.
	Facts() LibraryFacts
	// Split makes the calls that are prepared from now on run within a group:
	// these ranks, ascending, this one among them. Every rank must call it, before Reserve.
	Split(group []int) error

	// Reserve replaces the arena, the one allocation to which all offsets refer.
	Reserve(bytes int64) error
	// SetTiles chooses the data for Fill and Compare.
	SetTiles(pattern.Tiles) error
	// Fill repeats a tile over the regions, and returns when that is done.
	Fill(pattern.Tile, []Region) error
	// Compare holds the regions against the expected tile. It fails unless all of them were really compared.
	Compare([]Region) (pattern.Mismatch, error)
	// CheckSite says where Compare runs. It is known once the rank has joined.
	CheckSite() CheckSite

	// EndStartupLog turns off what muster has the library log. It is called before anything is timed.
	EndStartupLog() error

	// Prepare does ahead of time all that would cost a call time or allocations.
	// Preparing an alltoallv invalidates the one prepared before.
	Prepare(Call) Launch
	// Mark has progress reported when the calls launched so far complete.
	Mark() error
	// Wait returns when every launched call has completed.
	Wait() error
	// Capture records the launches that calls makes, without running them.
	Capture(calls func() error) (Graph, error)
	// Stopwatch returns one that is ready for so many laps. It invalidates the one before.
	Stopwatch(laps int) (Stopwatch, error)

	Close() error
}

// Buffers are the offsets of one call's buffers. The assembly in ccl relies on this layout.
type Buffers struct{ Send, Recv int64 }

// Launch starts a collective on each pair of buffers, back to back, and counts
// each in the rank's tracker as it returns. It allocates nothing.
type Launch func([]Buffers) error

// A Graph is recorded launches.
type Graph interface {
	// Launch starts them all.
	Launch() error
	// Release may be called once they have completed.
	Release() error
}

// A CheckSite says where outputs are compared. Its zero value means that nothing is known.
type CheckSite struct {
	Device bool `json:",omitempty"`
	Host   bool `json:",omitempty"`
	// Reason says why a rank with a GPU compares on the host.
	Reason string `json:",omitempty"`
}

// Merge adds another rank's site.
func (s *CheckSite) Merge(other CheckSite) {
	s.Device = s.Device || other.Device
	s.Host = s.Host || other.Host
	s.Reason = cmp.Or(s.Reason, other.Reason)
}

// String words the site for run.json. One rank that falls back to the host shows.
func (s CheckSite) String() string {
	switch {
	case s.Reason != "":
		return "host, because the check's kernel cannot be used: " + s.Reason
	case s.Host:
		return "host"
	case s.Device:
		return "device"
	default:
		return ""
	}
}

// A Stopwatch times single calls without waiting for them.
type Stopwatch interface {
	// Stamp notes when the calls launched so far complete. It allocates nothing.
	Stamp() error
	// Laps returns the microseconds between the stamps, once all calls have completed.
	Laps() ([]float64, error)
}

// ErrPeer marks an error that another rank, or the way to it, has caused.
var ErrPeer = errors.New("a peer or the network failed")

// ErrNoRoom marks a Reserve that asked for more memory than there is.
var ErrNoRoom = errors.New("not enough memory")

// Options is a rank's place in the run.
type Options struct {
	Backend                schemas.Backend
	Rank, Ranks, LocalRank int
	Register               schemas.Registration
	// StartupLog, if set, is the NCCL_DEBUG_SUBSYS that the library logs at level INFO until the first timed call.
	StartupLog string `json:",omitempty"`
	// DataAddress is where the host backend listens.
	DataAddress string
}

// Info is what a rank found.
type Info struct {
	Backend  schemas.Backend
	Software schemas.Software
	GPUCount int
	// GPU is nil on the host backend, and if the node has too few.
	GPU *schemas.GPU
	// AlgorithmsRestricted says that NCCL_ALGO may leave the library no way to make an all_reduce.
	AlgorithmsRestricted bool `json:"-"`
	// MissingPreloads lists the entries of LD_PRELOAD that the loader ignored.
	MissingPreloads []string `json:",omitempty"`
	// Contact is how other ranks reach this one: a listener's address, or on
	// rank 0 the library's unique id.
	Contact []byte
}

// Rendezvous is what ranks need to find each other.
type Rendezvous struct {
	// Contacts holds those of all ranks that have one, in rank order.
	Contacts [][]byte
	// Token admits a peer to the host backend's listeners.
	Token string
}

// Region is a part of the arena that starts on a word boundary.
type Region struct {
	Offset, Bytes int64
	// TileOffset is the word of the tile that the region starts with.
	TileOffset int64
}

// Call is a collective's arguments, but for the buffers.
type Call struct {
	Collective schemas.Collective
	DataType   schemas.DataType
	Op         schemas.Op
	Root       int
	// Count is in elements, and for one rank's block where there are blocks.
	Count int64
	// Sends and Recvs give the point-to-point transfers that the call amounts
	// to, for sendrecv, gather, scatter, alltoall and alltoallv. They are ordered
	// by the distance from sender to receiver.
	Sends, Recvs []Transfer
}

// Transfer is a part of the send or the receive buffer, and the rank at its other end.
type Transfer struct {
	Peer          int
	Offset, Bytes int64
}

// Pieces cuts regions into parts of at most limit bytes, a multiple of the word.
func Pieces(regions []Region, limit int64) iter.Seq[Region] {
	return func(yield func(Region) bool) {
		for _, r := range regions {
			for done := int64(0); done < r.Bytes; done += limit {
				if !yield(Region{r.Offset + done, min(limit, r.Bytes-done), r.TileOffset + done/pattern.Word}) {
					return
				}
			}
		}
	}
}
