package ccl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"muster/runner/internal/reexec"
)

// compileInChild keeps hiprtc out of the rank: given a GPU that it does not
// know, it crashes its process.
func compileInChild(hip *sharedObject, arch string) kernelImage {
	const patience = time.Minute
	if arch == "" {
		return kernelImage{err: errors.New("HIP does not tell the GPU's architecture")}
	}
	output, err := reexec.MemoryFile("kernel")
	if err != nil {
		return kernelImage{err: err}
	}
	defer output.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := reexec.Command(ctx, reexec.Compile, hip.optional("hipInit").file(), arch)
	cmd.ExtraFiles, cmd.WaitDelay = []*os.File{output}, time.Second
	if printed, err := cmd.CombinedOutput(); err != nil {
		firstLine, _, _ := bytes.Cut(printed, []byte("\n"))
		return kernelImage{err: fmt.Errorf("hiprtc failed for %s (%w): %s", arch, err, firstLine)}
	}
	code, err := io.ReadAll(io.NewSectionReader(output, 0, 1<<30))
	if err == nil && len(code) == 0 {
		err = errors.New("hiprtc gave no code")
	}
	return kernelImage{code, err}
}

// Compile builds the data check for an AMD GPU, with the hiprtc that belongs to a HIP library.
func Compile(hipLibrary, arch string) ([]byte, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Without a hiprtc beside it, HIP itself may hold these calls.
	file := hipLibrary
	if beside, _ := filepath.Glob(filepath.Join(filepath.Dir(hipLibrary), "libhiprtc.so*")); len(beside) > 0 {
		file = beside[0]
	}
	rtc, err := openShared(file, 0)
	if err != nil {
		return nil, err
	}
	var create func(program *uintptr, source, name string, headers int32, sources, names uintptr) int32
	var compile func(program uintptr, count int32, options **byte) int32
	bind(&create, rtc.required("hiprtcCreateProgram"))
	bind(&compile, rtc.required("hiprtcCompileProgram"))
	readCode, readLog := bindOutput(rtc, "hiprtcGetCode"), bindOutput(rtc, "hiprtcGetProgramLog")
	if err := rtc.complete(); err != nil {
		return nil, err
	}

	var program uintptr
	if result := create(&program, kernelHIP, "tile.hip", 0, 0, 0); result != 0 {
		return nil, fmt.Errorf("hiprtcCreateProgram gave result %d", result)
	}
	option := &append([]byte("--offload-arch="+arch), 0)[0]
	var pins runtime.Pinner
	pins.Pin(option)
	defer pins.Unpin()
	if result := compile(program, 1, &option); result != 0 {
		return nil, fmt.Errorf("hiprtcCompileProgram gave result %d: %s", result, strings.TrimSpace(unix.ByteSliceToString(readLog(program))))
	}
	return readCode(program), nil
}

// bindOutput binds a pair of calls that give something's size and then its bytes.
func bindOutput(rtc *sharedObject, name string) func(program uintptr) []byte {
	var size func(program uintptr, bytes *uintptr) int32
	var read func(program uintptr, into *byte) int32
	bind(&size, rtc.required(name+"Size"))
	bind(&read, rtc.required(name))
	return func(program uintptr) []byte {
		var length uintptr
		size(program, &length)
		output := make([]byte, length+1)
		if read(program, &output[0]) != 0 {
			return nil
		}
		return output[:length]
	}
}
