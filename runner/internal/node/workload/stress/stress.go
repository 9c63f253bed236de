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

// A Suite carries out one rank's requests, all of one part. After any error the
// process must end without Close: a transfer may still be touching a buffer, so
// none is freed or deregistered.
type Suite interface {
	Do(suite.Request) (suite.Result, error)
	Close() error
}

// A RankContext is a rank's place in the run.
type RankContext struct {
	backend.Options
	RanksPerNode int
	MultiComm    backend.MultiComm
	Tracker      *rankstate.Tracker
}

// New returns the suite for a part.
func New(part schemas.TransportPart, rank RankContext) Suite {
	if part == schemas.PartLibrary {
		return &librarySuite{RankContext: rank}
	}
	return &pluginSuite{RankContext: rank}
}

// A Finding is a fault that the suite detected itself, as opposed to an error that a library returned.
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
