package gpuinfo

import (
	"encoding/binary"
	"io/fs"
	"reflect"
	"testing"
	"testing/fstest"

	"muster/schemas"
)

// metricsV17 has the fields of the kernel's gpu_metrics_v1_7 up to the links' status. Go aligns them as C does.
type metricsV17 struct {
	size             uint16
	format, revision uint8
	_                [6]uint16
	_                [3]uint64
	ticks            uint32
	residencies      [5]uint32
	_                uint32
	_                [4]uint16
	_                [2]uint32
	_                uint32 // padding
	_                [2]uint64
	recoveries       uint64
	replays          uint64
	_                uint64
	_                [2]uint32
	_                [16]uint64
	links            [8]uint16
}

func (m metricsV17) bytes() []byte {
	m.size = uint16(binary.Size(m))
	m.format = 1
	table, _ := binary.Append(nil, binary.LittleEndian, m)
	return table
}

func taggedTable() []byte {
	const u16, u32, u64 = 2, 4, 6
	table := []byte{0, 0, 1, 9, 3, 0, 0, 0}
	add := func(valueType, id, count uint64, values any) {
		table = binary.LittleEndian.AppendUint64(table, 2<<24|valueType<<20|id<<10|count)
		table, _ = binary.Append(table, binary.LittleEndian, values)
	}
	add(u16, 31, 3, []uint16{1, 0xffff, 0})
	add(u32, 9, 1, uint32(7))
	add(u64, 25, 1, uint64(1<<40))
	binary.LittleEndian.PutUint16(table, uint16(len(table)))
	return table
}

func TestAMDMetrics(t *testing.T) {
	const dir = "sys/bus/pci/devices/0000:05:00.0/"
	metrics := metricsV17{revision: 7, ticks: 1000, recoveries: 2, replays: 3, links: [8]uint16{0xffff, 1, 1, 0, 1, 1, 1, 1}}
	root := fstest.MapFS{
		dir + "driver":      {Mode: fs.ModeSymlink, Data: []byte("../../drivers/amdgpu")},
		dir + "gpu_metrics": {Data: metrics.bytes()},
	}
	device, err := NewSystem(root).Open("00000000:05:00.3") // a partition, as the runtime spells it
	if err != nil {
		t.Fatal(err)
	}
	counters, _ := device.Counters()
	if want := (schemas.GPUCounters{schemas.PCIeRecoveries: 2, schemas.PCIeReplays: 3, schemas.LinksUp: 6}); !reflect.DeepEqual(counters, want) {
		t.Errorf("got %v, want %v", counters, want)
	}
	if device.Sensors().ThrottleKnown {
		t.Error("one reading cannot tell of throttling")
	}
	metrics.ticks = 2000
	metrics.residencies = [5]uint32{9, 800, 0, 0, 10} // PROCHOT stays below 1%.
	root[dir+"gpu_metrics"].Data = metrics.bytes()
	if got := device.Sensors(); !got.ThrottleKnown || got.Throttle.String() != "power_cap thermal" {
		t.Errorf("got %+v", got)
	}
	delete(root, dir+"driver")
	if _, err := device.Counters(); err == nil {
		t.Error("a GPU without its driver still answers")
	}
}

func TestAMDMetricsThatDescribeThemselves(t *testing.T) {
	table := taggedTable()
	want := amdMetrics{metricLinkStatus: {1, 0}, metricTicks: {7}, metricPCIeReplays: {1 << 40}}
	if got := parseAMDMetrics(table); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	table[4] = 2 // The records no longer fill the table.
	for _, unknown := range [][]byte{table, metricsV17{revision: 10}.bytes(), metricsV17{revision: 7}.bytes()[:100]} {
		if got := parseAMDMetrics(unknown); got != nil {
			t.Errorf("got %v from a table of unknown form", got)
		}
	}
}

func TestAGPUThatNVMLDoesNotOffer(t *testing.T) {
	const information = "proc/driver/nvidia/gpus/0000:19:00.0/information"
	for name, test := range map[string]struct {
		root   fstest.MapFS
		result nvmlResult
		fault  bool
	}{
		"masked by a container":  {fstest.MapFS{}, 6, false},
		"without a device file":  {fstest.MapFS{information: {Data: []byte("Device Minor: \t 3\n")}}, 6, false},
		"that failed to start":   {fstest.MapFS{information: {Data: []byte("Device Minor: \t 3\n")}, "dev/nvidia3": {}}, 6, true},
		"that fell off the bus":  {fstest.MapFS{}, nvmlGPULost, true},
		"with the wrong library": {fstest.MapFS{}, nvmlVersionMismatch, true},
	} {
		const dir = "sys/bus/pci/devices/0000:19:00.0/"
		test.root[dir+"class"] = &fstest.MapFile{Data: []byte("0x030200")}
		test.root[dir+"vendor"] = &fstest.MapFile{Data: []byte("0x10de")}
		test.root[dir+"driver"] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../../drivers/nvidia")}
		system := &System{root: test.root, nvml: func() (*nvml, error) { return nil, &nvmlError{result: test.result} }}
		gpus := system.GPUs(func(string) string { return "" })
		if len(gpus) != 1 || (gpus[0].Fault != "") != test.fault || (gpus[0].Unread != "") == test.fault {
			t.Errorf("a GPU %s: got %+v", name, gpus)
		}
	}
}

func FuzzAMDMetrics(f *testing.F) {
	f.Add(taggedTable())
	f.Add(metricsV17{revision: 8}.bytes())
	f.Fuzz(func(_ *testing.T, table []byte) {
		metrics := parseAMDMetrics(table)
		metrics.linksUp()
		metrics.throttleSince(metrics)
	})
}
