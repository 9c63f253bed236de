package wire

import (
	"bytes"
	"errors"
	"io"
	"math"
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

func TestWorkKeepsItsTypesAndALostUpdateIsAnError(t *testing.T) {
	work := Work[[]float64, float64, int]{Verb: Run, Kind: "roots"}
	handler := Handle(work, func(_ None, numbers []float64, update func(float64)) (int, error) {
		for _, number := range numbers {
			update(math.Sqrt(number))
		}
		return len(numbers), nil
	})
	var report Report
	do := func(numbers ...float64) error {
		command, _ := work.Command(1, numbers)
		_, err := handler.Do(None{}, command, func(updates Updates) { report.Updates = report.Updates.Append(updates) })
		return err
	}
	var stream bytes.Buffer
	if err := errors.Join(do(4, 9), Write(&stream, report)); err != nil {
		t.Fatal(err)
	}
	received, _ := NewReader[Report](&stream).Read()
	if roots, err := work.Updates(received); !slices.Equal(roots, []float64{2, 3}) {
		t.Errorf("got %v, %v", roots, err)
	}
	if do(-1) == nil {
		t.Error("an update that JSON cannot hold was dropped without an error")
	}
}
