package hardware

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"muster/runner/internal/node/gpuinfo"
	"muster/runner/internal/node/probe"
	"muster/runner/internal/node/workload/audit"
	"muster/schemas/words"
)

// Serve is the child process. It answers each question with a line of JSON, until its input ends.
func Serve(questions io.Reader, answers io.Writer) error {
	node := Node{Root: os.DirFS("/"), Getenv: os.Getenv}
	gpus := sync.OnceValue(func() []watchedGPU { return watchGPUs(node) })
	lines := bufio.NewScanner(questions)
	encoder := json.NewEncoder(answers)
	for lines.Scan() {
		var err error
		switch question := audit.Question(lines.Text()); question {
		case audit.AskParts:
			err = encoder.Encode(partsOf(gpus()))
		case audit.AskCounters:
			err = encoder.Encode(countersOf(gpus()))
		case audit.AskAudit:
			err = encoder.Encode(audit.Result{Audit: node.Audit()})
		case audit.AskAuditWithSudo:
			err = encoder.Encode(auditWithSudo(node))
		default:
			err = fmt.Errorf("unknown question %q", question)
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}

type watchedGPU struct {
	gpuinfo.Device
	part probe.GPUPart
}

// watchGPUs lists those that can be read.
func watchGPUs(node Node) []watchedGPU {
	var watched []watchedGPU
	for _, gpu := range gpuinfo.NewSystem(node.Root).GPUs(node.Getenv) {
		if gpu.Device != nil {
			id := gpu.Device.Identity()
			part := probe.GPUPart{BusID: gpu.BusID, Serial: id.Serial, UUID: id.UUID, VBIOS: id.VBIOS, Firmware: id.Firmware}
			watched = append(watched, watchedGPU{gpu.Device, part})
		}
	}
	return watched
}

func partsOf(gpus []watchedGPU) []probe.GPUPart {
	parts := make([]probe.GPUPart, len(gpus))
	for i, gpu := range gpus {
		parts[i] = gpu.part
	}
	return parts
}

func countersOf(gpus []watchedGPU) []probe.GPUReading {
	readings := make([]probe.GPUReading, len(gpus))
	var reading sync.WaitGroup
	for i, gpu := range gpus {
		reading.Go(func() {
			counters, err := gpu.Counters()
			readings[i] = probe.GPUReading{BusID: gpu.part.BusID, Serial: gpu.part.Serial, Counters: counters}
			if err != nil {
				readings[i].Lost = err.Error()
			}
		})
	}
	reading.Wait()
	return readings
}

// auditWithSudo has sudo run nothing but cat, so that a site can allow just that.
func auditWithSudo(node Node) audit.Result {
	// One trial keeps a refusal from being logged once for every file.
	allowed := sync.OnceValue(func() error {
		_, err := sudoCat("proc/sys/kernel/osrelease")
		return err
	})
	var result audit.Result
	var refused sync.Once
	if os.Geteuid() != 0 {
		node.ReadAsRoot = func(path string) ([]byte, error) {
			if err := allowed(); err != nil {
				refused.Do(func() { result.SudoProblem = err.Error() })
				return nil, err
			}
			return sudoCat(path)
		}
	}
	audited := node.Audit()
	result.Audit = audited
	return result
}

func sudoCat(path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sudo", "-n", "cat", "/"+path)
	cmd.WaitDelay = time.Second
	content, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return nil, errors.New(words.FirstLine(strings.TrimSpace(string(exit.Stderr))))
	}
	return content, err
}
