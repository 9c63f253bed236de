package launchers

import (
	"testing"

	"muster/config"
	"muster/config/launcher"
	"muster/runner/internal/launch"
	"muster/schemas"
)

// A launcher without a row would silently run over SSH.
func TestEveryLauncherThatCanBeChosenIsTheOneThatRuns(t *testing.T) {
	for _, name := range launcher.Names() {
		setup := &config.Setup{Cluster: &schemas.Cluster{}, Launch: config.Launch{Launcher: config.Launcher(name)}}
		l := New(setup, launch.Options{})
		var record schemas.ClusterRecord
		l.Describe(&record)
		if record.Launcher != name {
			t.Errorf("%s is recorded as %q", name, record.Launcher)
		}
		// A run can end before it opens its launcher.
		if revocation := l.Revoked(); revocation != nil {
			t.Errorf("%s is revoked before it was opened: %+v", name, revocation)
		}
		l.Close()
	}
}
