package probe

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestARunSeesOnlyTheOtherRunsOfItsTenant(t *testing.T) {
	root := os.DirFS("/")
	tenant := rand.Text()
	own := ShowName(RunName{Token: "own-token", Tenant: tenant})
	defer own.Close()
	defer ShowName(RunName{Token: "own-token", Tenant: tenant, Host: "a second node on this machine"}).Close()
	defer ShowName(RunName{Token: "foreign", Tenant: tenant + "2"}).Close()
	long := strings.Repeat("x", 200)
	other := ShowName(RunName{Token: long, Tenant: tenant, User: "a/b\n\x1b" + long, RunID: long, Host: long})

	want := []RunName{{Token: long[:8], User: "a_b__" + long[:15], RunID: long[:24], Host: long[:26]}}
	if got := own.Others(root); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	other.Close()
	if got := own.Others(root); len(got) > 0 {
		t.Errorf("after its end, got %+v", got)
	}
}

func TestARanksMemoryLeavesOutFilesAndKeepsToItsCgroup(t *testing.T) {
	got := ReadHostMemory(fstest.MapFS{
		"proc/self/status":                 {Data: []byte("RssAnon:\t 100 kB\nRssFile:\t 9000 kB\nRssShmem:\t 20 kB\nVmSwap:\t 3 kB\n")},
		"proc/meminfo":                     {Data: []byte("MemAvailable: 1000000 kB\n")},
		"proc/self/cgroup":                 {Data: []byte("0::/job/step\n")},
		"sys/fs/cgroup/job/memory.max":     {Data: []byte("5000\n")},
		"sys/fs/cgroup/job/memory.current": {Data: []byte("1000\n")},
	})
	if want := (MemoryUsage{HostBytes: 123 << 10, HostFree: 4000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
