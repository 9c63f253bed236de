package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
)

// A largeFile is a text that repeats between its head and its tail.
type largeFile struct {
	name                 string
	head, repeated, tail string
	times                int
}

func largeFiles() []largeFile {
	start := strings.Index(namedLog, "     2097152  ")
	end := strings.Index(namedLog, "# Out")
	head, fourRows, tail := namedLog[:start], namedLog[start:end], namedLog[end:]
	firstLine, _, _ := strings.Cut(fourRows, "\n")
	oneLineTest := strings.Replace(head, "maxBytes 4194304", "maxBytes 2097152", 1) + firstLine + "\n" + tail
	const (
		csvHead    = "numCycle,collective,nodes,ranks,ranksPerNode,gpusPerRank,size,type,redop,inplace,time,algbw,busbw,#wrong\n"
		csvRecord  = `0,"AllReduce",1,2,2,1,2097152,"float","sum",%d,70.00,29.96,29.96,"0"` + "\n"
		jsonRecord = `{"numCycle":0,"name":"AllReduce","nodes":1,"ranks":2,"ranksPerNode":2,"gpusPerRank":1,"size":2097152,` +
			`"type":"float","redop":"sum","inPlace":%d,"time":70.00,"algBw":29.96,"busBw":29.96,"wrong":"0"}` + "\n"
		debugLine = "alpha1:400:400 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC/read, and as much again of other text\n"
	)
	bothPlacements := func(record string) string { return fmt.Sprintf(record, 0) + fmt.Sprintf(record, 1) }
	return []largeFile{
		{"table", head, fourRows, tail, 250_000},
		{"single-spaces", head, withSingleSpaces(fourRows), tail, 250_000},
		{"long-tests", "", head + strings.Repeat(fourRows, 10) + tail, "", 25_000},
		{"short-tests", "", oneLineTest, "", 49_000},
		{"short-tests-single-spaces", "", withSingleSpaces(oneLineTest), "", 49_000},
		{"csv", csvHead, bothPlacements(csvRecord), "", 500_000},
		{"json", "", bothPlacements(jsonRecord), "", 500_000},
		{"debug-lines", head, debugLine, fourRows + tail, 9_500_000},
	}
}

// withSingleSpaces gives a text as it is after a copy from a web page.
func withSingleSpaces(text string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(text) {
		squeezed.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return squeezed.String()
}

// write does not hold the text in memory, because Linux counts a parent's memory into the peak of its child.
func (f largeFile) write(t testing.TB, path string) (bytes int) {
	file, err := os.Create(path)
	testbed.Must(t, err)
	defer file.Close()
	// A bufio.Writer keeps its first error, and Flush returns it.
	out := bufio.NewWriter(file)
	_, _ = io.WriteString(out, f.head)
	for range f.times {
		_, _ = io.WriteString(out, f.repeated)
	}
	_, _ = io.WriteString(out, f.tail)
	testbed.Must(t, out.Flush())
	return len(f.head) + f.times*len(f.repeated) + len(f.tail)
}

// BenchmarkImportMemory gives the peak resident memory of muster import, and its ratio to the size of the file.
func BenchmarkImportMemory(b *testing.B) {
	hangLimit = 10 * time.Minute
	for _, file := range largeFiles() {
		b.Run(file.name, func(b *testing.B) {
			bed := newBed(b)
			fileMB := float64(file.write(b, bed.path("results"))) / 1e6
			p := bed.prepare("import", "results", "--output-dir", "runs")
			p.start().wait().exits(0)
			peakMB := float64(p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
			b.ReportMetric(fileMB, "file-MB")
			b.ReportMetric(peakMB, "peak-MB")
			b.ReportMetric(peakMB/fileMB, "ratio")
		})
	}
}
