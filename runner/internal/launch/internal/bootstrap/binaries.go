package bootstrap

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A binary is what one kind of node needs of muster.
type binary struct {
	// encodings gives the program that the node runs in each format that it can ask for.
	encodings map[string]func() []byte
	// identity is the program's file name on the nodes, and what cksum prints for it.
	// wholeIdentity is the same for the file that the program came from, which a node may have installed.
	identity, wholeIdentity string
}

// workerSeparator comes between muster's program and the worker that .ci/build appends to it.
const workerSeparator = "\nmuster-worker.gz\n"

// maxWorkerBytes bounds the appended worker once it is decompressed.
const maxWorkerBytes = 256 << 20

// newBinary takes the appended worker from a file of muster. If there is none,
// it takes the program itself, without its symbols and debugging data.
func newBinary(file []byte) (binary, error) {
	program, err := elf.NewFile(bytes.NewReader(file))
	if err != nil {
		return binary{}, err
	}
	var loaded uint64
	for _, segment := range program.Progs {
		loaded = max(loaded, segment.Off+segment.Filesz)
	}
	if loaded > uint64(len(file)) {
		return binary{}, io.ErrUnexpectedEOF
	}

	content := file[:loaded]
	gzipped := sync.OnceValue(func() []byte { return toGzip(content) })
	if _, worker, appended := bytes.Cut(file[loaded:], []byte(workerSeparator)); appended {
		worker = bytes.Clone(worker)
		gzipped = func() []byte { return worker }
		if content, err = fromGzip(worker); err != nil {
			return binary{}, err
		}
	}
	hash, wholeSum := sha256.Sum256(content), cksum(file)
	return binary{
		encodings: map[string]func() []byte{
			"plain": func() []byte { return content }, "gzip": gzipped, "zstd": sync.OnceValue(func() []byte { return toZstd(content) }),
		},
		identity:      fmt.Sprintf("muster-%x %d %d", hash[:8], cksum(content), len(content)),
		wholeIdentity: fmt.Sprintf("muster-%x%08x %[2]d %d", hash[:4], wholeSum, len(file)),
	}, nil
}

func toZstd(content []byte) []byte {
	// A node spends more time on the memory for a larger window than it saves. The options are valid, so there is no error.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(512<<10), zstd.WithSingleSegment(false))
	return encoder.EncodeAll(content, nil)
}

func toGzip(content []byte) []byte {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(content) // Writing to a buffer cannot fail.
	_ = writer.Close()
	return compressed.Bytes()
}

func fromGzip(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(reader, maxWorkerBytes+1))
	if len(content) > maxWorkerBytes {
		return nil, fmt.Errorf("its worker is larger than the limit of %d MiB", maxWorkerBytes>>20)
	}
	return content, err
}

// binaries are keyed by what `uname -sm` prints where they run.
type binaries map[string]binary

// platforms holds what `uname -sm` prints, for each GOARCH that muster is built for.
var platforms = map[string]string{"amd64": "Linux x86_64", "arm64": "Linux aarch64"}

func platform(goarch string) string {
	if known, ok := platforms[goarch]; ok {
		return known
	}
	return "Linux " + goarch
}

// readBinaries takes files by GOARCH, and adds the running binary if it can be a worker.
func readBinaries(supplied map[string]string) (binaries, error) {
	files := map[string]string{}
	if runtime.GOOS == "linux" {
		files[runtime.GOARCH] = "/proc/self/exe"
	}
	maps.Copy(files, supplied)
	all := binaries{}
	for goarch, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the worker's binary: %w", err)
		}
		all[platform(goarch)], err = newBinary(content)
		if err != nil {
			return nil, fmt.Errorf("the worker's binary %s is damaged: %w", file, err)
		}
	}
	return all, nil
}

// declaration is the binaries as an array for bash.
func (b binaries) declaration() string {
	var entries []string
	for _, machine := range slices.Sorted(maps.Keys(b)) {
		entries = append(entries, "["+Quote(machine)+"]="+Quote(b[machine].identity+" "+b[machine].wholeIdentity))
	}
	return "declare -A binaries=(" + strings.Join(entries, " ") + ")\n"
}

// noBinaryError tells the user how to get a binary for a kind of node that has none.
func noBinaryError(machine string) error {
	remedy := "muster's workers run on Linux x86_64 and Linux aarch64"
	for goarch, known := range platforms {
		if known == machine {
			remedy = fmt.Sprintf("give --worker-binary with the file muster from this release's linux-%s archive, or built at the same commit by `GOARCH=%[1]s .ci/build FILE`", goarch)
		}
	}
	return fmt.Errorf("the node is %s, and this muster is built for %s/%s; %s", machine, runtime.GOOS, runtime.GOARCH, remedy)
}

// cksum is the CRC that the program of that name prints. It is Ethernet's with
// the bits in the other order, over the data and then its length.
func cksum(data []byte) uint32 {
	reversed := make([]byte, len(data), len(data)+8)
	for i, b := range data {
		reversed[i] = bits.Reverse8(b)
	}
	for length := len(data); length > 0; length >>= 8 {
		reversed = append(reversed, bits.Reverse8(byte(length)))
	}
	return bits.Reverse32(crc32.Update(math.MaxUint32, crc32.IEEETable, reversed))
}
