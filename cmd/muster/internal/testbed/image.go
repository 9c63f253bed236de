package testbed

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// An ImageSpec says what goes into a container image.
type ImageSpec struct {
	// Name makes the image's reference, localhost/NAME:1.
	Name string
	// Command is what a container runs unless it is told otherwise.
	Command []string
	// Programs are copied from this machine to /usr/bin, with the libraries that they need.
	Programs []string
	// Files holds the content of further files, by their path in the image. All may be executed.
	Files map[string]string
}

// An Image is a container image that was built from this machine's programs.
type Image struct {
	// Reference is the name under which a runtime knows the image once it has loaded Archive.
	Reference string
	// ID is the digest of the image's configuration, by which runtimes identify an image that came from no registry.
	ID string
	// Root is the directory that holds the image's files, and Archive is a file such as `docker save` writes.
	Root, Archive string
}

// NodePrograms returns the programs that muster and the tests' scripts need on a node, and any others that are given.
func NodePrograms(others ...string) []string {
	return append(strings.Fields(`bash sh find grep gzip cat chmod cksum cp cut date dd df env false head id kill ln ls mkdir mktemp mv
		readlink rm sha256sum sleep sort stat tail tee test timeout touch tr true uname wc`), others...)
}

// BuildImage writes an image's files and its archive under dir.
func BuildImage(t testing.TB, dir string, spec ImageSpec) Image {
	work := filepath.Join(dir, spec.Name)
	built := Image{Reference: "localhost/" + spec.Name + ":1", Root: work + "/root", Archive: work + ".tar"}
	fillRoot(t, built.Root, spec)

	Command(t, "tar", "--create", "--file", work+"/layer.tar", "--directory", built.Root, "--owner=0", "--group=0", ".")
	layer := digest(Read(t, work+"/layer.tar"))
	configuration := asJSON(t, map[string]any{
		"architecture": runtime.GOARCH,
		"os":           "linux",
		"config":       map[string]any{"Env": []string{"PATH=/usr/bin"}, "Cmd": spec.Command},
		"rootfs":       map[string]any{"type": "layers", "diff_ids": []string{layer}},
	})
	built.ID = digest(configuration)
	Write(t, work+"/config.json", configuration)
	Write(t, work+"/manifest.json", asJSON(t, []map[string]any{
		{"Config": "config.json", "RepoTags": []string{built.Reference}, "Layers": []string{"layer.tar"}},
	}))
	Command(t, "tar", "--create", "--remove-files", "--file", built.Archive, "--directory", work, "manifest.json", "config.json", "layer.tar")
	return built
}

func fillRoot(t testing.TB, root string, spec ImageSpec) {
	for _, dir := range []string{"usr/bin", "dev", "proc", "sys", "root", "tmp", "var/tmp"} {
		Must(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	for _, dir := range []string{"tmp", "var/tmp"} {
		Must(t, os.Chmod(filepath.Join(root, dir), 0o777|os.ModeSticky))
	}
	Must(t, os.Symlink("usr/bin", root+"/bin"))
	put := func(name, content string) {
		path := filepath.Join(root, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), 0o755))
	}
	put("etc/passwd", "root:x:0:0::/root:/bin/bash\n")
	put("etc/group", "root:x:0:\n")

	var programs []string
	for _, name := range spec.Programs {
		program := Program(t, name)
		programs = append(programs, program)
		put("usr/bin/"+filepath.Base(name), Read(t, program))
	}
	for _, library := range librariesOf(programs) {
		put(library, Read(t, library))
	}
	for name, content := range spec.Files {
		put(name, content)
	}
}

var libraryInListing = regexp.MustCompile(`(?m)^\t(?:\S+ => )?(/\S+)`)

func librariesOf(programs []string) []string {
	// ldd fails for a static program, and still lists the libraries of the others.
	listing, _ := exec.Command("ldd", programs...).Output()
	var libraries []string
	for _, match := range libraryInListing.FindAllStringSubmatch(string(listing), -1) {
		libraries = append(libraries, match[1])
		// muster links to these two, which no program of a current glibc needs.
		if dir, isLibc := strings.CutSuffix(match[1], "/libc.so.6"); isLibc {
			libraries = append(libraries, dir+"/libdl.so.2", dir+"/libpthread.so.0")
		}
	}
	slices.Sort(libraries)
	return slices.Compact(libraries)
}

func digest(content string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))) }

func asJSON(t testing.TB, value any) string {
	text, err := json.Marshal(value)
	Must(t, err)
	return string(text)
}
