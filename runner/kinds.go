package runner

import (
	"muster/config"
	"muster/runner/internal/stage"
	"muster/runner/internal/stage/ab"
	"muster/runner/internal/stage/audit"
	"muster/runner/internal/stage/burn"
	"muster/runner/internal/stage/collective"
	"muster/runner/internal/stage/command"
	"muster/runner/internal/stage/diagnose"
	"muster/runner/internal/stage/fabric"
	"muster/runner/internal/stage/transport"
	"muster/schemas"
)

// kinds has a row for each kind of stage.
var kinds = map[schemas.StageKind]func(config.Stage) stage.Stage{
	schemas.KindCollective: collective.New,
	schemas.KindAB:         ab.New,
	schemas.KindAudit:      audit.New,
	schemas.KindBurn:       burn.New,
	schemas.KindCommand:    command.New,
	schemas.KindDiagnose:   diagnose.New,
	schemas.KindFabric:     fabric.New,
	schemas.KindTransport:  transport.New,
}
