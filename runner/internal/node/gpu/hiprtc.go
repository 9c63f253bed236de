package gpu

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

	"muster/runner/internal/node/dl"
	"muster/runner/internal/reexec"
)

// maxCodeBytes bounds both a kernel's source and its compiled code.
const maxCodeBytes = 64 << 20

// compileInChild keeps hiprtc out of the rank, because it crashes its process
// when it is given a GPU that it does not know.
func compileInChild(hip *dl.Library, arch, source string) ([]byte, error) {
	if arch == "" {
		return nil, errors.New("HIP does not tell the GPU's architecture")
	}
	output, err := reexec.MemoryFile("kernel")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := reexec.Command(ctx, reexec.Compile, hip.Optional("hipInit").File(), arch)
	cmd.Stdin = strings.NewReader(source)
	cmd.ExtraFiles = []*os.File{output}
	cmd.WaitDelay = time.Second
	if printed, err := cmd.CombinedOutput(); err != nil {
		firstLine, _, _ := bytes.Cut(printed, []byte("\n"))
		return nil, fmt.Errorf("hiprtc failed for %s (%w): %s", arch, err, firstLine)
	}
	code, err := io.ReadAll(io.NewSectionReader(output, 0, maxCodeBytes))
	if err == nil && len(code) == 0 {
		err = errors.New("hiprtc gave no code")
	}
	return code, err
}

// ServeCompile is the child's side of [Device.Build]. It reads the source from
// stdin, and writes the code to the file that it has inherited.
func ServeCompile(hipLibrary, arch string) error {
	source, err := io.ReadAll(io.LimitReader(os.Stdin, maxCodeBytes))
	if err != nil {
		return err
	}
	code, err := Compile(hipLibrary, arch, string(source))
	if err != nil {
		return err
	}
	_, err = reexec.Inherited(0).Write(code)
	return err
}

// Compile builds HIP source in this process, with the hiprtc that belongs to a HIP library. It needs no GPU.
func Compile(hipLibrary, arch, source string) ([]byte, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Without a hiprtc beside it, HIP itself may hold these calls.
	file := hipLibrary
	if beside, _ := filepath.Glob(filepath.Join(filepath.Dir(hipLibrary), "libhiprtc.so*")); len(beside) > 0 {
		file = beside[0]
	}
	rtc, err := dl.Open(file, dl.Lazy)
	if err != nil {
		return nil, err
	}
	var create func(program *uintptr, source, name string, headers int32, sources, names uintptr) int32
	var compile func(program uintptr, count int32, options **byte) int32
	dl.Bind(&create, rtc.Required("hiprtcCreateProgram"))
	dl.Bind(&compile, rtc.Required("hiprtcCompileProgram"))
	readCode := bindOutput(rtc, "hiprtcGetCode")
	readLog := bindOutput(rtc, "hiprtcGetProgramLog")
	if err := rtc.Complete(); err != nil {
		return nil, err
	}

	var program uintptr
	if result := create(&program, source, "kernel.hip", 0, 0, 0); result != 0 {
		return nil, fmt.Errorf("hiprtcCreateProgram gave result %d", result)
	}
	option := &append([]byte("--offload-arch="+arch), 0)[0]
	var pins runtime.Pinner
	pins.Pin(option)
	defer pins.Unpin()
	if result := compile(program, 1, &option); result != 0 {
		log := strings.TrimSpace(unix.ByteSliceToString(readLog(program)))
		return nil, fmt.Errorf("hiprtcCompileProgram gave result %d: %s", result, log)
	}
	return readCode(program), nil
}

// bindOutput binds a pair of calls that give something's size and then its bytes.
func bindOutput(rtc *dl.Library, name string) func(program uintptr) []byte {
	var size func(program uintptr, bytes *uintptr) int32
	var read func(program uintptr, into *byte) int32
	dl.Bind(&size, rtc.Required(name+"Size"))
	dl.Bind(&read, rtc.Required(name))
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
