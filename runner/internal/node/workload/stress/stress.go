// Package stress is a rank's side of the transport suite: threads that move
// messages at the same time, through the collective library or straight through a net plugin.
package stress

import (
	"fmt"

	"muster/runner/internal/node/backend"
	"muster/runner/internal/node/rankstate"
	"muster/runner/internal/stage/transport/suite"
	"muster/schemas"
)

// A Suite carries out one rank's jobs, all of one part. After any error the
// process must end without Close: a transfer may still be touching a buffer, so
// none is freed or deregistered.
type Suite interface {
	Do(suite.Job) (suite.Result, error)
	Close() error
}

// A Seat is a rank's place in the run.
type Seat struct {
	backend.Options
	RanksPerNode int
	Highway      backend.Highway
	Tracker      *rankstate.Tracker
}

// New returns the suite for a part.
func New(part schemas.TransportPart, seat Seat) Suite {
	if part == schemas.PartLibrary {
		return &librarySuite{Seat: seat}
	}
	return &pluginSuite{Seat: seat}
}

// A Finding is an error that the suite has seen for itself, rather than been told of.
type Finding struct {
	Kind schemas.FailureKind
	// Secondary says that the other rank may be the cause.
	Secondary bool
	text      string
}

func (f *Finding) Error() string { return f.text }

func wrongData(format string, args ...any) error {
	return &Finding{Kind: schemas.FailureWrongData, text: fmt.Sprintf(format, args...)}
}
