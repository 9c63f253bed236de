// Package stage says what a kind of stage must provide, and what it is given.
// Each kind has a package below this one, and a row in the runner's table.
package stage

import (
	"context"
	"fmt"
	"time"

	"muster/runner/internal/check"
	"muster/runner/internal/cluster"
	"muster/runner/internal/record"
	"muster/schemas"
)

// A Stage is one step of a plan. The runner checks the nodes for it, divides
// them into units, keeps the record and gives the verdict. The stage does the work.
type Stage interface {
	// Needs says what the stage uses on the nodes, from which its preflight follows.
	Needs() Needs
	// Cases lists the cases of one unit, without touching a node. A kind of stage may have none.
	Cases() []schemas.Case
	// Run does the work of one unit and records the results, failed ones too. It is called for
	// many units at once. An error says why the work could not go on, and is ignored once ctx has ended.
	Run(ctx context.Context, unit *Unit) error
}

// A Preparer is a stage with work on the runner's machine, which it does before any node is kept waiting.
type Preparer interface {
	Prepare(ctx context.Context, record *record.Stage, observer Observer) error
}

// A Comparer is a stage that also judges its units against each other, once all have ended.
// In a resumed run some of them come from an earlier attempt, and have been compared before.
type Comparer interface {
	Compare(record *record.Stage)
}

// Needs are a stage's demands on the runner.
type Needs struct {
	check.Needs
	// Override changes the environment that the preflight prepares.
	Override cluster.Override
	// FirstRanks are those of the first work. The preflight starts them, and leaves them running.
	FirstRanks cluster.RankOptions
	// Duration is how long the config asks a unit to last, if it does.
	Duration time.Duration
	// ToleratesUnfit lets a unit run although some of its nodes have failed the preflight.
	ToleratesUnfit bool
	// Continues says that Run can go on with a unit that an earlier attempt left unfinished.
	Continues bool
}

// A Unit is the nodes that a stage tests together, and where their results go.
type Unit struct {
	Nodes  *cluster.Group
	Record *record.Unit
	// Preflight is that of the whole stage.
	Preflight cluster.Preflight
	Site      Site
	Observer
}

// Site describes the cluster around a stage's nodes.
type Site struct {
	// Nodes counts the nodes that the user has named, less the excluded ones. It is 0 for a run on this machine.
	Nodes int
	// Excluded names the nodes that --exclude has left out.
	Excluded []string
}

// An Observer hears how work is going. Its methods never block, and may be called from any goroutine.
type Observer interface {
	Progress(Progress)
	// CaseEnded is called when a case has ended, or has failed for the first time in a soak.
	CaseEnded(schemas.Case)
	// Measured is given the new rows of the unit's index'th case.
	Measured(index int, rows []schemas.Row)
	// Warn tells the user at once of something that the record has as a note.
	Warn(text string)
	// Log keeps lines under the name of their source.
	Log(source string, lines []string)
}

// Progress is where a unit's work stands.
type Progress struct {
	Activity string
	// Done is the fraction of the work that is over.
	Done float64
	// BusBW is the latest bus bandwidth at the largest size in GB/s, or 0.
	BusBW float64
}

// NodeGone is the error of a unit that has lost a node. cause is the first failure that came of it.
func NodeGone(loss, cause *schemas.Failure) error {
	message := loss.Message
	if loss.Node != nil {
		message = fmt.Sprintf("node %s is gone: %s", *loss.Node, loss.Message)
	}
	return &record.Fault{Message: message, Failure: cause}
}
