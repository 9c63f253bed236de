package netplugin

import (
	"fmt"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestAFailedCallGetsOnlyItsOwnWarnings(t *testing.T) {
	var record logRecord
	for i := range 1000 {
		record.addWarning(1, fmt.Sprint("earlier ", i))
	}
	before := record.count.Load()
	record.addWarning(2, "another thread's")
	for _, text := range []string{"a", "a", "b", "c", "d"} {
		record.addWarning(1, text)
	}
	got := record.warningsSince(before, 1)
	if !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("got %q", got)
	}
	got = record.warningsSince(0, 1)
	if len(got) != 3 || got[0] != "earlier 942" {
		t.Errorf("after more warnings than are kept, got %q", got)
	}
}

func TestAnyAddressCanBeReadAsAString(t *testing.T) {
	page := unix.Getpagesize()
	memory, err := unix.MmapPtr(-1, 0, nil, uintptr(2*page), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		err = unix.MunmapPtr(unsafe.Add(memory, page), uintptr(page))
	}
	if err != nil {
		t.Fatal(err)
	}
	copy(unsafe.Slice((*byte)(memory), page)[page-7:], "one\x00two")
	end := uint64(uintptr(memory)) + uint64(page)
	for address, want := range map[uint64]string{
		end - 7:            "one",
		end - 3:            "two",
		0:                  "(null)",
		'/':                "(bad pointer 0x2f)",
		0xdead00000000beef: "(bad pointer 0xdead00000000beef)",
	} {
		got, _ := cString(address)
		if got != want {
			t.Errorf("%#x gives %q, want %q", address, got, want)
		}
	}
}
