package launch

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

// A build is muster's binary for one kind of node.
type build struct {
	binary []byte
	// identity is its file name on the nodes, and what cksum prints for it.
	identity string
}

// builds holds the binaries by what `uname -sm` prints where they run.
type builds map[string]build

// platforms has Go's names for those that muster is built for.
var platforms = map[string]string{"amd64": "Linux x86_64", "arm64": "Linux aarch64"}

func platform(goarch string) string {
	if known, ok := platforms[goarch]; ok {
		return known
	}
	return "Linux " + goarch
}

// readBuilds takes files by GOARCH, and adds this very binary if it can be a worker.
func readBuilds(supplied map[string]string) (builds, error) {
	files := map[string]string{}
	if runtime.GOOS == "linux" {
		files[runtime.GOARCH] = "/proc/self/exe"
	}
	maps.Copy(files, supplied)
	all := builds{}
	for goarch, file := range files {
		binary, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the worker's binary: %w", err)
		}
		all[platform(goarch)] = build{binary, fmt.Sprintf("muster-%.8x %d %d", sha256.Sum256(binary), cksum(binary), len(binary))}
	}
	return all, nil
}

// declaration is the builds as an array for bash.
func (b builds) declaration() string {
	var entries []string
	for _, machine := range slices.Sorted(maps.Keys(b)) {
		entries = append(entries, "["+quote(machine)+"]="+quote(b[machine].identity))
	}
	return "declare -A builds=(" + strings.Join(entries, " ") + ")\n"
}

// lacking says what a node needs for which there is no build.
func lacking(machine string) error {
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
