package probe

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"muster/schemas"
)

// watchedLog returns a watch on an empty log, and a function that adds records to the log.
func watchedLog(t *testing.T, root fstest.MapFS) (*Watch, func(string)) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kmsg")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	w := NewWatch(root, path)
	t.Cleanup(func() {
		w.Close()
		file.Close()
	})
	return w, func(records string) {
		if _, err := file.WriteString(records); err != nil {
			t.Fatal(err)
		}
	}
}

func TestConfiguringAgainLosesNothing(t *testing.T) {
	const line, counter = "Out of memory: Killed process 1 (a)", rdmaClass + "/mlx5_0/ports/1/counters/link_downed"
	root := fstest.MapFS{counter: {Data: []byte("1\n")}}
	nics := []schemas.NIC{{Device: "mlx5_0", Port: 1}}
	w, log := watchedLog(t, root)
	w.Configure(nics, nil)
	log("3,1,1,-;" + line + "\n")
	root[counter].Data = []byte("3\n")
	w.Configure(nics, nil)

	health := w.Since()
	if !slices.Equal(health.Errors, []string{line}) {
		t.Errorf("the errors are %q", health.Errors)
	}
	if len(health.Increases) != 1 || health.Increases[0].By != 2 {
		t.Errorf("the increases are %+v", health.Increases)
	}
	if again := w.Since(); again.Errors != nil || again.Increases != nil {
		t.Errorf("a second look gives %+v", again)
	}
}

func TestAClosedWatchSaysThatItCannotRead(t *testing.T) {
	w, _ := watchedLog(t, fstest.MapFS{})
	for range 2 {
		if err := w.Close(); err != nil {
			t.Error(err)
		}
	}
	if w.Since().LogProblem == "" {
		t.Error("a closed log reads as a quiet one")
	}
}
