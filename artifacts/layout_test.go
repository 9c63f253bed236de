package artifacts

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"
)

func TestALargeRunIsWrittenCompactlyAndOpensWhole(t *testing.T) {
	run, err := Read("testdata/v1-diagnosis.json")
	if err != nil {
		t.Fatal(err)
	}
	run.Cluster.Nodes = slices.Repeat(run.Cluster.Nodes[:1], 300)
	dir, err := Create(t.TempDir(), time.Now())
	if err == nil {
		err = dir.Save(run)
	}
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(dir.RunFile())
	if lines := bytes.Count(text, []byte("\n")); lines > len(run.Cases)+2 {
		t.Errorf("the file has %d lines", lines)
	}
	read, problems, err := Verify(dir.RunFile())
	if err != nil || len(problems) > 0 || len(read.Cluster.Nodes) != 300 {
		t.Errorf("got %q, %v", problems, err)
	}
}
