package convert

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"muster/schemas"
)

// auditStage is CVS's suite host_configs_cvs.
func (r *reader) auditStage(host *section) stage {
	var expect mapping
	add := func(key, fact string, convert func(field) *yaml.Node) {
		f := host.take(key)
		if r.text(f) == "" {
			r.note(notCarried, f, emptyKey)
			return
		}
		if f.holdsPlaceholder() {
			expect.set(fact, text(r.textToFillIn(f)))
		} else if expectation := convert(f); expectation != nil {
			expect.set(fact, expectation)
		}
	}
	figure := func(f field) *yaml.Node { return number(value(r, f, 0.0)) }

	add("os_version", "os", r.pattern)
	add("kernel_version", "kernel", r.pattern)
	add("rocm_version", "rocm", r.pattern)
	add("bios_version", "bios", r.pattern)
	add("online_memory", "memory", r.memory)
	add("gpu_count", "gpu_count", figure)
	add("gpu_pcie_speed", "gpu_pcie_speed_gts", figure)
	add("gpu_pcie_width", "gpu_pcie_width", figure)
	add("nic_pcie_speed", "nic_pcie_speed_gts", figure)
	add("nic_pcie_width", "nic_pcie_width", figure)
	if firmware := r.firmware(host.take("fw_dict")); len(firmware) > 0 {
		expect.set("gpu_firmware", flowList(firmware))
	}

	cmdline := []string{"iommu=pt"}
	if realloc := r.word(host.take("pci_realloc")); realloc != "" {
		cmdline = append(cmdline, "pci=realloc="+realloc)
	}
	expect.set("kernel_cmdline", flowList(cmdline))
	expect.set("numa_balancing", plain("off"))
	expect.set("acs", plain("off"))
	r.note(differs, host.field, "CVS always asks for iommu=pt, and for NUMA balancing and ACS to be off, so the audit does too. "+
		"It reads ACS with sudo. Unlike CVS, it does not search the kernel log for earlier amdgpu errors.")
	for _, key := range []string{"nic_pcie_speed", "nic_pcie_width"} {
		r.note(differs, host.take(key), "CVS checks the NIC next to each GPU. muster checks every active RDMA device that NCCL_IB_HCA allows.")
	}
	return stage{name: "audit", kind: schemas.KindAudit, sections: mapping{{"sudo", plain("true")}, {"expect", expect.node()}}}
}

// pattern converts a regular expression that CVS searches for anywhere in a command's output.
// An expectation knows only alternatives and "*", and takes a dot for itself.
func (r *reader) pattern(f field) *yaml.Node {
	var patterns []string
	for alternative := range strings.SplitSeq(r.text(f), "|") {
		literal := strings.NewReplacer(`\.`, ".", ".*", "\x00").Replace(strings.TrimSpace(alternative))
		if strings.ContainsAny(literal, `\^$*+?()[]{}="`) || strings.Trim(literal, "\x00 !") == "" {
			r.note(notCarried, f, "This regular expression has no equivalent. Add an expectation by hand, in which * stands for any text.")
			return nil
		}
		patterns = append(patterns, "*"+strings.ReplaceAll(strings.Trim(literal, "\x00"), "\x00", "*")+"*")
	}
	if len(patterns) == 1 {
		return text(patterns[0])
	}
	return flowList(patterns)
}

var lsmemSize = regexp.MustCompile(`(?i)^([1-9][0-9]{0,3}(?:\.[0-9])?) ?([GT])$`)

// memory gives the range of the kernel's MemTotal on a node for which lsmem prints the value.
// lsmem rounds to one decimal, and counts the memory that the kernel reserves.
func (r *reader) memory(f field) *yaml.Node {
	parts := lsmemSize.FindStringSubmatch(strings.TrimSpace(r.text(f)))
	if parts == nil {
		r.note(notCarried, f, "This is not a size as lsmem prints it, such as 1.5T. Add an expectation for `memory` by hand.")
		return nil
	}
	const rounding = 0.05
	size, _ := strconv.ParseFloat(parts[1], 64)
	bound := func(value float64) *yaml.Node {
		return plain(strconv.FormatFloat(math.Round(1000*value)/1000, 'f', -1, 64) + strings.ToUpper(parts[2]))
	}
	r.note(differs, f, "lsmem rounds this figure, and muster reads the memory that the kernel can use, which is a little less. So it became a range.")
	return mapping{{"min", bound((size - rounding) * (1 - schemas.SizeTolerance))}, {"max", bound(size + rounding)}}.flowNode()
}

// firmwareNames gives amdgpu's name in sysfs for each of amd-smi's names.
var firmwareNames = map[string]string{
	"CP_MEC1": "mec", "CP_MEC2": "mec2", "CP_CE": "ce", "CP_ME": "me", "CP_PFP": "pfp", "RLC": "rlc",
	"RLC_RESTORE_LIST_CNTL": "rlc_srlc", "RLC_RESTORE_LIST_GPM_MEM": "rlc_srlg", "RLC_RESTORE_LIST_SRM_MEM": "rlc_srls",
	"SDMA0": "sdma", "SDMA1": "sdma2", "VCN": "vcn", "PSP_SOSDRV": "sos", "TA_RAS": "ta_ras", "TA_XGMI": "ta_xgmi", "PM": "smc",
}

func (r *reader) firmware(table field) (firmware []string) {
	for _, f := range r.section(table).takeAll() {
		name, known := firmwareNames[f.key]
		if !known {
			r.note(notCarried, f, "muster does not know this firmware's name in sysfs. `muster expect` shows the names on your GPUs.")
		} else if version := r.word(f); version != "" {
			firmware = append(firmware, name+"="+version)
		}
	}
	slices.Sort(firmware)
	if len(firmware) > 0 {
		r.note(differs, table, "The firmware has its names from sysfs, such as smc for PM. CVS ignores an entry that the GPUs do not have, "+
			"and muster fails it.")
	}
	return firmware
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// word reads a value that becomes part of a word in an expectation, where a space, a comma or a * would change the meaning.
func (r *reader) word(f field) string {
	word := strings.TrimSpace(r.textToFillIn(f))
	if f.holdsPlaceholder() || plainWord.MatchString(word) {
		return word
	}
	r.note(notCarried, f, "It is not a single word or version.")
	return ""
}
