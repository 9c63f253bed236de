package bootstrap

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
)

// A binary is muster as built for one kind of node.
type binary struct {
	content []byte
	// identity is its file name on the nodes, and what cksum prints for it.
	identity string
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
		identity := fmt.Sprintf("muster-%.8x %d %d", sha256.Sum256(content), cksum(content), len(content))
		all[platform(goarch)] = binary{content, identity}
	}
	return all, nil
}

// declaration is the binaries as an array for bash.
func (b binaries) declaration() string {
	var entries []string
	for _, machine := range slices.Sorted(maps.Keys(b)) {
		entries = append(entries, "["+quote(machine)+"]="+quote(b[machine].identity))
	}
	return "declare -A binaries=(" + strings.Join(entries, " ") + ")\n"
}

// noBinaryError tells the user how to get a binary for a kind of node that has none.
func noBinaryError(machine string) error {
	remedy := "muster's workers run on Linux x86_64 and Linux aarch64"
	for goarch, known := range platforms {
		if known == machine {
			remedy = fmt.Sprintf("give --worker-binary with the file muster from this release's linux-%s archive, or built at the same commit by `CGO_ENABLED=0 GOOS=linux GOARCH=%[1]s go build -buildvcs=true ./cmd/muster`", goarch)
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
