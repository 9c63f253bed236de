//go:build gpu

package main

import (
	"encoding/xml"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"muster/cmd/muster/internal/testbed"
	"muster/schemas"
)

// An element is any part of nvidia-smi's XML.
type element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

// all follows a path such as "pci/pci_bus_id".
func (e element) all(path string) (found []element) {
	name, rest, deeper := strings.Cut(path, "/")
	for _, child := range e.Children {
		switch {
		case child.XMLName.Local != name:
		case deeper:
			found = append(found, child.all(rest)...)
		default:
			found = append(found, child)
		}
	}
	return found
}

// text is that of the first path that exists, since the names change with the driver. It is empty for "N/A".
func (e element) text(t *testing.T, paths ...string) string {
	for _, path := range paths {
		if found := e.all(path); len(found) > 0 {
			return strings.TrimSuffix(strings.TrimSpace(found[0].Text), "N/A")
		}
	}
	t.Errorf("nvidia-smi shows none of %q", paths)
	return ""
}

// number adds up figures such as "700.00 W" and "16x". Yes counts as 1.
func (e element) number(t *testing.T, paths ...string) (sum float64) {
	for _, path := range paths {
		digits, _, _ := strings.Cut(strings.NewReplacer("Yes", "1", "x", "").Replace(e.text(t, path)), " ")
		value, _ := strconv.ParseFloat(digits, 64)
		sum += value
	}
	return sum
}

func nvidiaSMI(t *testing.T, args ...string) []byte {
	output, err := exec.Command(testbed.Program(t, "nvidia-smi"), args...).Output()
	testbed.Must(t, err)
	return output
}

func TestGPUAuditAgreesWithNvidiaSMI(t *testing.T) {
	b := newBed(t)
	began := time.Now()
	o := b.audit("").exits(0)
	t.Logf("the command took %v, and the node %v\n%s", o.ended.Sub(began), o.Stages[0].Units[0].Duration, o.stdout)
	var smi element
	testbed.Must(t, xml.Unmarshal(nvidiaSMI(t, "-q", "-x"), &smi))

	audit := schemas.LatestAudits(o.Run)[0]
	agree(t, "driver", audit.Host.Driver, smi.text(t, "driver_version"))
	agree(t, "cuda", audit.Host.CUDA, smi.text(t, "cuda_version"))
	agree(t, "count", len(audit.GPUs), len(smi.all("gpu")))
	for i, gpu := range audit.GPUs {
		compareWithSMI(t, gpu, smi.all("gpu")[i])
		links := strings.Count(string(nvidiaSMI(t, "nvlink", "--status", "-i", gpu.UUID)), "GB/s")
		agree(t, "links", gpu.Counters[schemas.LinksUp], uint64(links))
	}
	for _, name := range []schemas.CheckName{schemas.CheckGPUs, schemas.CheckGPUECC, schemas.CheckGPUState} {
		o.unitCheck(0, name, schemas.Passed)
	}

	block := b.muster("expect", o.runDir).exits(0).stdout
	b.audit(block).exits(0).unitCheck(0, schemas.CheckExpect, schemas.Passed)
	b.audit("expect: {gpu_count: 99}").exits(1)
}

func agree[T comparable](t *testing.T, what string, audited, shown T) {
	t.Helper()
	t.Logf("%s: %v", what, audited)
	if audited != shown {
		t.Errorf("%s: the audit has %v, and nvidia-smi %v", what, audited, shown)
	}
}

func compareWithSMI(t *testing.T, gpu schemas.AuditedGPU, smi element) {
	shown := func(pointer *bool) string {
		if pointer == nil {
			return ""
		}
		return map[bool]string{true: "Enabled", false: "Disabled"}[*pointer]
	}
	for path, audited := range map[string]string{
		"product_name": gpu.Model, "serial": gpu.Serial, "uuid": gpu.UUID, "vbios_version": gpu.VBIOS, "board_part_number": gpu.PartNumber,
		"inforom_version/img_version": gpu.Firmware["inforom"], "gsp_firmware_version": gpu.Firmware["gsp"],
		"ecc_mode/current_ecc": shown(gpu.ECC), "persistence_mode": shown(gpu.Persistence),
		"pci/pci_bus_id": "0000" + strings.ToUpper(gpu.BusID),
	} {
		agree(t, path, audited, smi.text(t, path))
	}
	if gpu.PCIID != "" {
		vendor, device, _ := strings.Cut(strings.ToUpper(gpu.PCIID), ":")
		agree(t, "pci id", device+vendor, strings.TrimPrefix(smi.text(t, "pci/pci_device_id"), "0x"))
	}
	agree(t, "mig", gpu.Partition == "MIG", smi.text(t, "mig_mode/current_mig") == "Enabled")
	agree(t, "module", fmt.Sprint(*gpu.Module), smi.text(t, "platformInfo/module_id", "gpu_module_id"))
	agree(t, "processes", int(*gpu.Processes), len(smi.all("processes/process_info")))
	agree(t, "fabric", gpu.Fabric == "ready", smi.text(t, "fabric/state") == "Completed" && smi.text(t, "fabric/status") == "Success")
	alarmed := smi.text(t, "ecc_errors/aggregate/sram_threshold_exceeded") == "Yes" || smi.text(t, "gpu_recovery_action") != "None"
	agree(t, "alarms", len(gpu.Alarms) > 0, alarmed)
	throttled := false
	for _, reason := range []string{"hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown"} {
		throttled = throttled || smi.text(t, "clocks_event_reasons/clocks_event_reason_"+reason) == "Active"
	}
	agree(t, "throttled", gpu.Throttle != "none", throttled)

	figure := func(audited, tolerance float64, paths ...string) {
		t.Logf("%s: %v", paths[0], audited)
		if shown := smi.number(t, paths...); math.Abs(audited-shown) > tolerance {
			t.Errorf("%s: the audit has %v, and nvidia-smi %v", paths[0], audited, shown)
		}
	}
	figure(float64(gpu.MemoryBytes>>20), 0, "fb_memory_usage/total")
	figure(gpu.TemperatureC, 3, "temperature/gpu_temp")
	figure(gpu.MemoryTemperatureC, 3, "temperature/memory_temp")
	figure(gpu.PowerLimitW, 0, "gpu_power_readings/current_power_limit")
	figure(gpu.DefaultPowerLimitW, 0, "gpu_power_readings/default_power_limit")
	own := gpu.Links[len(gpu.Links)-1]
	figure(float64(own.Width), 0, "pci/pci_gpu_link_info/link_widths/current_link_width")
	figure(float64(own.MaxWidth), 0, "pci/pci_gpu_link_info/link_widths/max_link_width")
	figure(math.Log2(own.MaxSpeedGTs), 0, "pci/pci_gpu_link_info/pcie_gen/max_link_gen") // from generation 3 on

	uncorrected := func(span string) []string {
		return []string{span + "/dram_uncorrectable", span + "/sram_uncorrectable_parity", span + "/sram_uncorrectable_secded"}
	}
	for name, paths := range map[schemas.GPUCounter][]string{
		schemas.ECCCorrected:   {"ecc_errors/volatile/dram_correctable", "ecc_errors/volatile/sram_correctable"},
		schemas.ECCUncorrected: uncorrected("ecc_errors/volatile"),
		schemas.ECCLifetime:    uncorrected("ecc_errors/aggregate"),
		schemas.MemoryRepairs:  {"remapped_rows/remapped_row_corr", "remapped_rows/remapped_row_unc"},
		schemas.RepairsPending: {"remapped_rows/remapped_row_pending"},
		schemas.RepairsFailed:  {"remapped_rows/remapped_row_failure"},
		schemas.PCIeReplays:    {"pci/replay_counter"},
	} {
		count, read := gpu.Counters[name]
		agree(t, string(name)+" is read", read, true)
		figure(float64(count), 0, paths...)
	}
}

func TestGPUCountersAreReadAroundACase(t *testing.T) {
	b := newBed(t)
	o := b.run(spec{ranks: 1, run: "backend: nccl, cycles: 50"}).exits(0)
	o.check(schemas.CheckGPUCounters, schemas.Passed)
	t.Logf("50 cycles took %v", o.Stages[0].ActualDuration)
}
