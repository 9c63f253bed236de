package netplugin

import "testing"

func TestNewestVersionNamed(t *testing.T) {
	for constants, want := range map[string]int{
		"": 0,
		"ncclNetPlugin_v9\x00ncclNetPlugin_v11\x00ncclNetPlugin_v10\x00": 11,
		"ncclNetPlugin_v8\x00ncclCollNetPlugin_v9\x00":                   8,
		"ncclNetPlugin_v8\x00no ncclNetPlugin_v9 symbol\x00":             8,
		"ncclNetPlugin_v%d\x00ncclNetPlugin_v12":                         0,
	} {
		got := newestVersionNamed([]byte(constants))
		if got != want {
			t.Errorf("%q: got %d, want %d", constants, got, want)
		}
	}
}

// The sizes are those of ncclNet_v8_t to ncclNet_v12_t.
func TestTableBytes(t *testing.T) {
	for version, want := range map[int]uint64{8: 152, 9: 160, 10: 160, 11: 176, 12: 176} {
		got := tableBytes(version)
		if got != want {
			t.Errorf("version %d: got %d, want %d", version, got, want)
		}
	}
}
