package worker

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"

	"muster/runner/internal/wire"
)

// maxScriptOutput bounds both what is kept of an env script's output, and what is logged of its background jobs'.
const maxScriptOutput = 1 << 20

// A scriptOutput is the pipe to which an env script prints. Its background jobs
// inherit the pipe, so it is read for as long as any of them lives.
type scriptOutput struct {
	writeEnd *os.File
	// endMark is the line that parts the script's own output from that of its jobs.
	endMark string
	printed chan []string
	// jobLog gets the function that logs the jobs' lines, once the script's secrets are known.
	jobLog chan func(line string)
}

func newScriptOutput() (*scriptOutput, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o := &scriptOutput{writeEnd: writeEnd, endMark: rand.Text(), printed: make(chan []string, 1), jobLog: make(chan func(string), 1)}
	go o.read(readEnd)
	return o, nil
}

// finish returns the last lines that the script has printed. It must be called once the script
// has ended, and be followed by logJobs.
func (o *scriptOutput) finish() []string {
	fmt.Fprintf(o.writeEnd, "\n%s\n", o.endMark)
	_ = o.writeEnd.Close()
	return <-o.printed
}

// logJobs passes on what the script's background jobs print from now on.
func (o *scriptOutput) logJobs(log func(line string)) { o.jobLog <- log }

func (o *scriptOutput) read(readEnd *os.File) {
	defer readEnd.Close()
	buffered := bufio.NewReaderSize(readEnd, wire.MaxLineBytes)
	o.printed <- o.readScript(buffered)

	log := <-o.jobLog
	limited := &io.LimitedReader{R: buffered, N: maxScriptOutput}
	wire.EachLine(limited, log)
	if limited.N == 0 {
		log("muster discards what the script's background jobs print from here on")
	}
	// A job would block on a full pipe, and be killed by a closed one.
	_, _ = io.Copy(io.Discard, buffered)
}

// readScript reads up to the end mark, and keeps the last maxScriptOutput bytes.
func (o *scriptOutput) readScript(from *bufio.Reader) []string {
	var lines []string
	size := 0
	for line := range wire.Lines(from) {
		if line == o.endMark {
			break
		}
		lines = append(lines, line)
		size += len(line) + 1
		for size > maxScriptOutput {
			size -= len(lines[0]) + 1
			lines = lines[1:]
		}
	}
	// The mark comes with a newline of its own, in case the script's last line has none.
	if last := len(lines) - 1; last >= 0 && lines[last] == "" {
		lines = lines[:last]
	}
	return lines
}
