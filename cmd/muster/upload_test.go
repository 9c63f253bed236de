package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// countingBed has nodes that find only the given programs and what the bootstrap needs.
// Their dd, through which all of an upload passes, notes the bytes that it is asked for.
func countingBed(t *testing.T, nodes int, beforeDD string, programs ...string) *bed {
	b := parallelBed(t)
	tools := b.path("tools")
	testbed.Must(t, os.Chmod(b.write("tools/dd", fmt.Sprintf("#!/bin/sh\n%s\necho \"${2#count=}\" >>%q\nexec %s \"$@\"\n",
		beforeDD, b.write("sent", ""), testbed.Program(t, "dd"))), 0o700))
	for _, name := range slices.Concat(programs, strings.Fields("bash cat chmod cksum find ln mkdir mv readlink rm sleep timeout touch uname")) {
		testbed.Must(t, os.Symlink(testbed.Program(t, name), filepath.Join(tools, name)))
	}
	return b.overSSH(nodes, fmt.Sprintf(`ForceCommand LC_ALL=C.UTF-8 PATH=%s /bin/sh -c "$SSH_ORIGINAL_COMMAND"`, tools)).withEmptyCache()
}

func (b *bed) bytesSent() (sum int) {
	for field := range strings.FieldsSeq(testbed.Read(b, b.path("sent"))) {
		count, err := strconv.Atoi(field)
		testbed.Must(b, err)
		sum += count
	}
	return sum
}

func compressedWorkerBytes(t *testing.T) int {
	file := testbed.Read(t, binary)
	return len(file) - strings.LastIndex(file, testbed.WorkerSeparator) - len(testbed.WorkerSeparator)
}

func TestNodesThatShareADirectoryGetOneSmallUpload(t *testing.T) {
	// The pause lets the other nodes arrive while the first is receiving.
	b := countingBed(t, 4, "sleep 0.3", "gzip")
	b.run(spec{ranks: 4, perNode: 1}).exits(0)
	const limit = 6_000_000
	if sent := b.bytesSent(); sent != compressedWorkerBytes(t) || sent > limit {
		t.Errorf("%d bytes were sent; want %d, and at most %d", sent, compressedWorkerBytes(t), limit)
	}
	if entries, _ := os.ReadDir(b.sshd.Home + "/.cache/muster"); len(entries) != 1 {
		t.Errorf("the work directory holds %v", entries)
	}
}

func TestTheOtherNodesGoOnIfTheOneThatReceivesFails(t *testing.T) {
	b := countingBed(t, 3, "mkdir $HOME/first 2>/dev/null && sleep 1 && exit 1", "gzip")
	o := b.run(spec{ranks: 3, perNode: 1}).exits(3)
	unreached := o.check(schemas.CheckReachable, schemas.Failed).Nodes
	o.expect(len(unreached) == 1, "these nodes failed: %v", unreached)
}

func TestANodeWithoutGzipGetsThePlainProgram(t *testing.T) {
	b := countingBed(t, 1, "")
	b.run(spec{}).exits(0)
	program, err := testbed.ProgramForNodes(binary)
	if testbed.Must(t, err); b.bytesSent() != len(program) {
		t.Errorf("%d bytes were sent, want %d", b.bytesSent(), len(program))
	}
}

func TestANodeWithZstdInADirectoryWithAnyName(t *testing.T) {
	b := countingBed(t, 1, "", "zstd")
	b.run(spec{out: fmt.Sprintf("remote_work_dir: %q", b.path("Größe 測試 'x'"))}).exits(0)
	program, err := testbed.ProgramForNodes(binary)
	if testbed.Must(t, err); b.bytesSent() > len(program)/2 {
		t.Errorf("%d bytes were sent for a program of %d", b.bytesSent(), len(program))
	}
	t.Log(b.bytesSent(), "bytes were sent")
}

func TestOnlyTheSameBuildOnANodeSparesTheUpload(t *testing.T) {
	b := countingBed(t, 1, "", "gzip")
	install := func(content string) { testbed.Must(t, os.Chmod(b.write("tools/muster", content), 0o700)) }
	same := testbed.Read(t, binary)
	install(same)
	b.run(spec{}).exits(0)
	if sent := b.bytesSent(); sent != 0 {
		t.Errorf("%d bytes were sent", sent)
	}

	install(strings.Replace(same, "GOOS=linux", "GOOS=other", 1))
	b.withEmptyCache().run(spec{}).exits(0)
	if b.bytesSent() == 0 {
		t.Error("another build of the same size was used")
	}
}
