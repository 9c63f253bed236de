//go:build gpu

package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// These benchmarks need a machine with one NVIDIA GPU. docs/performance.md has their command.
var (
	peerNVBandwidth = flag.String("peer.nvbandwidth", "", "path of nvbandwidth")
	peerBabelStream = flag.String("peer.babelstream", "", "path of BabelStream's cuda-stream")
	peerGPUBurn     = flag.String("peer.gpu-burn", "", "path of gpu_burn, with compare.fatbin beside it")
	peerPyTorch     = flag.String("peer.pytorch", "", "path of a Python that has PyTorch")
)

// burnFigures runs a stage that must pass, and returns its GPU.
func burnFigures(b *testing.B, stage string) (figures, schemas.BurnGPU) {
	gpu := newBed(b).burnOnGPU(stage, "").exits(0).Stages[0].Units[0].Burn.GPUs[0]
	measured := figures{}
	for figure, value := range gpu.Figures {
		measured[string(figure)] = value
	}
	return measured, gpu
}

// printedNumbers returns what the pattern's one group matches in a peer's output. There must be at least so many.
func printedNumbers(b *testing.B, output, pattern string, least int) (numbers []float64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
		number, err := strconv.ParseFloat(match[1], 64)
		testbed.Must(b, err)
		numbers = append(numbers, number)
	}
	if len(numbers) < least {
		b.Fatalf("want %d matches of %s in:\n%s", least, pattern, output)
	}
	return numbers
}

func BenchmarkGPUBurnHostCopies(b *testing.B) {
	peer := needPeer(b, peerNVBandwidth)
	interleave([]string{"host_to_device_bw", "device_to_host_bw"}, func() figures {
		measured, _ := burnFigures(b, "burn: {tests: [host_copy]}")
		return measured
	}, func() figures {
		output, _ := runPeer(b, peer, "-t", "host_to_device_memcpy_ce", "device_to_host_memcpy_ce")
		return figures{
			"host_to_device_bw": printedNumbers(b, output, `SUM host_to_device_memcpy_ce (\S+)`, 1)[0],
			"device_to_host_bw": printedNumbers(b, output, `SUM device_to_host_memcpy_ce (\S+)`, 1)[0],
		}
	}).print("GB/s", "nvbandwidth")
}

func BenchmarkGPUBurnMemoryBandwidth(b *testing.B) {
	peer := needPeer(b, peerBabelStream)
	interleave([]string{"memory_copy_bw", "memory_triad_bw"}, func() figures {
		measured, _ := burnFigures(b, "burn: {tests: [memory_bandwidth]}")
		return measured
	}, func() figures {
		output, _ := runPeer(b, peer, "--arraysize", fmt.Sprint(1<<28), "--numtimes", "50", "--gigabytes")
		return figures{
			"memory_copy_bw":  printedNumbers(b, output, `(?m)^Copy +(\S+)`, 1)[0],
			"memory_triad_bw": printedNumbers(b, output, `(?m)^Triad +(\S+)`, 1)[0],
		}
	}).print("GB/s", "BabelStream")
}

func BenchmarkGPUBurnBF16(b *testing.B) {
	peer := needPeer(b, peerPyTorch)
	interleave([]string{"bf16_tflops"}, func() figures {
		measured, gpu := burnFigures(b, "burn: {tests: [gemm]}")
		fmt.Println("muster: hash", gpu.Hashes[schemas.BF16])
		return measured
	}, func() figures {
		output, _ := runPeer(b, peer, "testdata/torch_gemm.py")
		fmt.Print("PyTorch: ", output)
		return figures{"bf16_tflops": printedNumbers(b, output, `tflops (\S+)`, 1)[0]}
	}).print("TFLOPS", "PyTorch")
}

// muster's figure is its slowest interval, and gpu-burn's is the median of its reports.
func BenchmarkGPUBurnFP32(b *testing.B) {
	peer := needPeer(b, peerGPUBurn)
	interleave([]string{"burn_in_tflops"}, func() figures {
		measured, _ := burnFigures(b, "duration: 6s, burn: {tests: [burn_in], type: fp32, interval: 1s, warm_up: 1s}")
		return measured
	}, func() figures {
		// It reports each time that it has filled its memory with results. The first time includes its start.
		output, _ := runPeer(b, peer, "-m", "10%", "-stts", "1", "-c", filepath.Join(filepath.Dir(peer), "compare.fatbin"), "12")
		reports := slices.Compact(printedNumbers(b, output, `\((\d+) Gflop/s\)`, 5))[1:] // It repeats a report with each temperature.
		fmt.Println("gpu-burn: GFLOPS", reports)
		return figures{"burn_in_tflops": median(reports) / 1000}
	}).print("TFLOPS", "gpu-burn")
}
