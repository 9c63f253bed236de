package config

import (
	"cmp"
	"strings"
	"time"

	"muster/schemas"
)

func init() {
	kinds[schemas.KindCommand] = stageKind{
		withoutRanks: true, keys: []string{"command", "timeout"}, scopes: []schemas.Scope{schemas.ScopeNode}, check: checkCommand,
	}
}

func checkCommand(d *document, path string, entry *schemas.StageConfig) {
	if strings.TrimSpace(string(entry.Command)) == "" && d.sound(path+".command") {
		d.failf(path+".command", "is required; give the command line that bash is to run on each node")
	}
	entry.Timeout = cmp.Or(entry.Timeout, schemas.Duration(time.Hour))
}
