package testbed

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"io"
	"os"
)

// WorkerSeparator is what .ci/build writes before the worker that it appends to muster.
const WorkerSeparator = "\nmuster-worker.gz\n"

// ProgramForNodes returns what a file of muster sends to nodes: its appended worker, or else the segments that it loads.
func ProgramForNodes(path string) ([]byte, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	program, err := elf.NewFile(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	var end uint64
	for _, segment := range program.Progs {
		end = max(end, segment.Off+segment.Filesz)
	}
	_, compressed, appended := bytes.Cut(file[end:], []byte(WorkerSeparator))
	if !appended {
		return file[:end], nil
	}
	worker, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(worker)
}
