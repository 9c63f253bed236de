//go:build vm

package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"muster/schemas"
)

// TestVMAudit holds an audit to lspci, in guests with real PCIe, ACS, IOMMU and NUMA.
func TestVMAudit(t *testing.T) {
	v := newVMBed(t)
	o := v.audit("expect: {kernel_cmdline: [iommu=pt], iommu: passthrough, numa_nodes: 2, nic_count: 2, acs: on, nic_mtu: 4096}")
	o.unitCheck(1, schemas.CheckExpect, schemas.Passed)
	before := schemas.LatestAudits(o.Run)[1]
	for rail, nic := range before.NICs {
		own := v.n2.Run(t, "lspci -vvn -s %s", nic.BusID)
		port := v.n2.Run(t, "lspci -vvn -s $(basename $(realpath /sys/bus/pci/devices/%s/..))", nic.BusID)
		link := nic.Links[0]
		for text, pattern := range map[string]string{
			own: fmt.Sprintf(`(?s)%s.*NUMA node: %d.*LnkCap:[^\n]*Speed %gGT/s, Width x%d.*LnkSta:\tSpeed %gGT/s, Width x%d`,
				nic.PCIID, *nic.NUMANode, link.MaxSpeedGTs, link.MaxWidth, link.SpeedGTs, link.Width),
			port: `(?s)Width x16.*ACSCtl:\tSrcValid\+ TransBlk. ReqRedir\+ CmpltRedir\+`,
		} {
			o.expect(regexp.MustCompile(pattern).MatchString(text), "want %s from lspci:\n%s", pattern, text)
		}
		o.expect(len(nic.Links) == 1 && *nic.ACS && int(*nic.NUMANode) == rail, "got %s", asJSON(nic))
	}
	// The port allows x16 and the NIC x1.
	o.unitCheck(1, schemas.CheckPCIeLinks, schemas.Passed)
	o.unitCheck(0, schemas.CheckPCIeErrors, schemas.Passed)

	v.n2.CorrectablePCIeError(t, 1)
	v.n2.UncorrectablePCIeError(t, 1)
	o = v.as("tester").audit("expect: {acs: on}").exits(1)
	o.unitCheck(0, schemas.CheckACS, schemas.NotChecked)
	o.unitCheck(0, schemas.CheckExpect, schemas.NotChecked)
	errors := o.unitCheck(1, schemas.CheckPCIeErrors, schemas.Failed)
	o.expect(strings.Contains(errors.Reason, "NIC rxe1"), "got %s", errors.Reason)
	after := schemas.LatestAudits(o.Run)[1].NICs[1]
	o.expect(*after.PCIeCorrected == *before.NICs[1].PCIeCorrected+1, "got %s", asJSON(after))
}

// TestVMAuditWithSudo has a stand-in for sudo, which allows `-n cat FILE` on n1, and nothing on n2.
func TestVMAuditWithSudo(t *testing.T) {
	v := newVMBed(t).as("tester")
	const install = `mkdir -p /standin; printf '#!/bin/bash\necho "$*" >>/standin/log\n%s\n' >/standin/sudo; chmod 755 /standin/sudo; ` +
		`: >/standin/log; chmod 666 /standin/log; cp /usr/bin/cat /standin/cat; chmod 4755 /standin/cat`
	v.n1.Run(t, install, `[ "$1 $2" = "-n cat" ] && exec /standin/cat "$3"`)
	v.n2.Run(t, install, `echo sudo: a password is required >&2; exit 1`)
	t.Cleanup(func() {
		v.n1.Run(t, "rm -r /standin")
		v.n2.Run(t, "rm -r /standin")
	})
	keys := fmt.Sprintf("run: {env_script_local: %s}", v.write("env.sh", "export PATH=/standin:$PATH"))

	o := v.audit(keys)
	o.unitCheck(0, schemas.CheckACS, schemas.NotChecked)
	o.expect(strings.TrimSpace(v.n1.Run(t, "cat /standin/log")) == "", "sudo was used without leave")

	o = v.audit(keys + "\nsudo: true")
	o.unitCheck(0, schemas.CheckACS, schemas.Passed)
	refused := o.unitCheck(1, schemas.CheckACS, schemas.NotChecked)
	o.expect(strings.Contains(refused.Reason, "a password is required"), "got %s", refused.Reason)
	o.expect(strings.Count(v.n2.Run(t, "cat /standin/log"), "-n cat") == 1, "a refusal was not final")
}
