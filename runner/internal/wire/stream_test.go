package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestMessagesSurviveNoiseBetweenThem(t *testing.T) {
	var stream bytes.Buffer
	lines := []string{"\x1e{}\n", "plain"}
	for _, line := range lines {
		stream.WriteString("a banner\n{\"Reply\":\"exit\"}\nno newline")
		if err := Write(&stream, Report{Log: []string{line}}); err != nil {
			t.Fatal(err)
		}
	}
	reports := NewReader[Report](&stream)
	for _, line := range lines {
		if report, err := reports.Read(); err != nil || !slices.Equal(report.Log, []string{line}) {
			t.Fatalf("got %+v, %v", report, err)
		}
	}
	if _, err := reports.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v at the end", err)
	}
}

func TestAnOverlongLineIsCutAndTheNextIsWhole(t *testing.T) {
	var lengths []int
	EachLine(strings.NewReader(strings.Repeat("x", 10_000)+"\nnext\nlast"), func(line string) { lengths = append(lengths, len(line)) })
	if !slices.Equal(lengths, []int{4096, 4, 4}) {
		t.Error(lengths)
	}
}

// FuzzReader wants every message that is read to be passed on unchanged.
func FuzzReader(f *testing.F) {
	f.Add([]byte("noise\n\x1e[{\"Rank\":1}]\n\x1e{\"Reply\":3,\"UpdatesOf\":3,\"Results\":[{\"A\":2.5}],\"Fault\":{\"Rank\":-1}}\n"))
	f.Add([]byte("\x1e{\"ID\":2,\"Verb\":\"run\",\"Kind\":\"bench\",\"Request\":{\"Sizes\":[8]}}\n\x1e{"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		relay[Report](t, stream)
		relay[Command](t, stream)
	})
}

func relay[M Command | Report](t *testing.T, stream []byte) {
	for messages := NewReader[M](bytes.NewReader(stream)); ; {
		message, err := messages.Read()
		if err != nil {
			return
		}
		var once, twice bytes.Buffer
		if err := Write(&once, message); err != nil {
			t.Fatal(err)
		}
		if message, err = NewReader[M](bytes.NewReader(once.Bytes())).Read(); err == nil {
			err = Write(&twice, message)
		}
		if err != nil || once.String() != twice.String() {
			t.Fatalf("%q became %q: %v", &once, &twice, err)
		}
	}
}
