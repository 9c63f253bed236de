package testbed

import (
	"bytes"
	"cmp"
	_ "embed" // For the guests' first process.
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

//go:embed guest_init.sh
var guestInit string

// guestModules are loaded at boot, with those that they depend on. rdma_rxe asks for crc32_generic only at run time.
const guestModules = "virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm sch_netem aer_inject"

// ToolsDir is where .ci/run keeps what the tests need but the machine should not have installed.
func ToolsDir(t testing.TB) string {
	cache, err := os.UserCacheDir()
	Must(t, err)
	return filepath.Join(cache, "muster-ci")
}

// A share is a directory of this machine that the guests see under the same path.
type share struct {
	path     string
	writable bool
}

// An image is what both guests boot from.
type image struct {
	kernel, initramfs string
	shares            []share
}

func output(t testing.TB, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return stdout
}

// buildImage writes the kernel and the root file system into dir. The guests' programs are those in this machine's /usr.
func buildImage(t testing.TB, dir string, shares []share, files map[string]string) image {
	kernelRoot := cmp.Or(os.Getenv("MUSTER_TEST_KERNEL"), ToolsDir(t)+"/kernel")
	kernels, _ := filepath.Glob(kernelRoot + "/boot/vmlinuz-*")
	if len(kernels) == 0 {
		Lacking(t, "Debian's kernel package unpacked in "+kernelRoot+", as .ci/run does it, or in MUSTER_TEST_KERNEL")
	}
	version := strings.TrimPrefix(filepath.Base(kernels[0]), "vmlinuz-")

	root := filepath.Join(dir, "root")
	put := func(name, content string, mode os.FileMode) {
		path := filepath.Join(root, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), mode))
	}
	busybox := Program(t, "busybox")
	put("busybox", Read(t, busybox), 0o755)
	put("init", guestInit, 0o755)
	for i, module := range moduleFiles(t, kernelRoot, version) {
		put(fmt.Sprintf("modules/%02d-%s", i, filepath.Base(module)), Read(t, module), 0o644)
	}
	for name, content := range files {
		put(name, content, 0o644)
	}
	put("etc/shares", shareTable(shares), 0o644)
	put("etc/os-release", Read(t, "/etc/os-release"), 0o644)
	Command(t, "cp", "-a", "/etc/alternatives", "/etc/ld.so.cache", "/etc/libibverbs.d", root+"/etc")
	Must(t, os.Chmod(root+"/etc/ssh/host_key", 0o600))

	archive := exec.Command(busybox, "sh", "-c", `"$0" find . | "$0" cpio -o -H newc -R 0:0`, busybox)
	archive.Dir = root
	built := image{
		kernel:    Write(t, dir+"/vmlinux", decompressKernel(t, kernels[0])),
		initramfs: Write(t, dir+"/initramfs", string(output(t, archive))),
		shares:    shares,
	}
	Must(t, os.RemoveAll(root))
	return built
}

// moduleFiles lists the modules in an order in which they can be loaded.
func moduleFiles(t testing.TB, kernelRoot, version string) []string {
	args := []string{"--config", "/dev/null", "--dirname", kernelRoot, "--set-version", version, "--show-depends", "--all"}
	listing := output(t, exec.Command(Program(t, "modprobe"), append(args, strings.Fields(guestModules)...)...))
	var files []string
	for line := range strings.Lines(string(listing)) {
		file, isModule := strings.CutPrefix(strings.TrimSpace(line), "insmod ")
		if isModule && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// decompressKernel does once, at full speed, what would take each emulated guest seconds.
func decompressKernel(t testing.TB, path string) string {
	const xzMagic = "\xfd7zXZ\x00"
	compressed := Read(t, path)
	start := strings.Index(compressed, xzMagic)
	if start < 0 {
		t.Fatalf("%s is not compressed with xz, as Debian 12's kernel is", path)
	}
	xz := exec.Command(Program(t, "xz"), "--decompress", "--single-stream")
	xz.Stdin = strings.NewReader(compressed[start:])
	return string(output(t, xz))
}

func shareTag(index int) string { return fmt.Sprint("share", index) }

// shareTable has a line for each share, which the guest's first process mounts.
func shareTable(shares []share) string {
	var table strings.Builder
	for i, s := range shares {
		options := "ro,cache=loose"
		if s.writable {
			options = "cache=mmap"
		}
		fmt.Fprintln(&table, shareTag(i), options, s.path)
	}
	return table.String()
}
