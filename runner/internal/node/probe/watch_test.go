package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	increases := health.Ports["mlx5_0:1"].Increases
	if len(increases) != 1 || increases[0].By != 2 {
		t.Errorf("the increases are %+v", increases)
	}
	if again := w.Since(); again.Errors != nil || len(again.Ports) > 0 {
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

func TestAnErrorIsFoundBehindAnyAmountOfNoise(t *testing.T) {
	const line = "amdgpu 0000:a5:00.0: amdgpu: device lost from bus!"
	// Each length of the noise makes a read end at another place in the line.
	for padding := 8130; padding < 8192; padding += 7 {
		w, log := watchedLog(t, fstest.MapFS{})
		log("6,1,1,-;" + strings.Repeat("x", padding) + "\n3,2,1,-;" + line + "\n SUBSYSTEM=pci;I/O error\n")
		for i := range 30 {
			log(fmt.Sprintf("3,3,1,-;mlx5_core 0000:5e:00.0: unheard of %d\n", i))
		}
		health := w.Since()
		if !slices.Equal(health.Errors, []string{line}) || len(health.Warnings) != 20 {
			t.Fatalf("after %d bytes: got %+v", padding, health)
		}
	}
}

func TestTheFacilityDoesNotHideALevel(t *testing.T) {
	w, log := watchedLog(t, fstest.MapFS{})
	log("11,1,1,-;ionic 0000:09:00.0: at the level of errors\n14,2,1,-;ionic 0000:09:00.0: at the level of information\n")
	if got := w.Since().Warnings; len(got) != 1 || !strings.HasSuffix(got[0], "errors") {
		t.Errorf("got %q", got)
	}
}

func FuzzKernelRecord(f *testing.F) {
	for _, r := range kernelRules() {
		f.Add("3,1,1,-;" + r.example)
	}
	f.Fuzz(func(t *testing.T, record string) {
		var health Health
		new(Watch).takeRecord(record, &health)
		if len(health.Errors)+len(health.Warnings)+len(health.LinksDown) > 1 {
			t.Errorf("one record gives %+v", health)
		}
	})
}
