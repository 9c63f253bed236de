package probe

import (
	"slices"
	"testing"
)

func TestEachRuleIsTheFirstToMatchItsExample(t *testing.T) {
	rules := compiledRules()
	for i, r := range rules {
		first := slices.IndexFunc(rules, func(other compiledRule) bool { return other.expression.MatchString(r.example) })
		switch {
		case first < 0:
			t.Errorf("%s does not match %q", r.pattern, r.example)
		case first != i:
			t.Errorf("%q is the example of %s, but %s takes it", r.example, r.pattern, rules[first].pattern)
		case r.severity == linkDown && r.expression.NumSubexp() != 1:
			t.Errorf("%s must have one group, for the link's name", r.pattern)
		}
	}
}

func TestKernelLines(t *testing.T) {
	const infoLevel = 6
	for want, lines := range map[severity][]string{
		failure: {
			"NVRM: Xid (PCI:0000:18:00): 136, link training failed",
			"NVRM: Xid (PCI:0000:18:00): 131, pid=13, name=a",
			"NVRM: Xid (PCI:0009:01:00): 149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 01 (0x021425c6 0x00000000)",
			"NVRM: Xid (PCI:0009:01:00): 154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)",
			"NVRM: nvAssertOkFailedNoLog: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062) returned from status @ a.c:1",
			`NVRM: The NVIDIA GPU 0000:18:00.0\x0aNVRM: (PCI ID: 10de:2901) installed in this system has\x0aNVRM: fallen off the bus`,
			"Out of memory: Killed process 4242 (muster)",
			"amdgpu 0000:a5:00.0: amdgpu: device lost from bus!",
			"amdgpu 0000:05:00.0: amdgpu: 10 uncorrectable hardware errors detected in umc block",
			"amdgpu 0000:05:00.0: amdgpu: {3}socket: 0, die: 0, 1 new deferred hardware errors detected in umc block",
			"amdgpu 0000:05:00.0: amdgpu: {4}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
			"amdgpu 0000:05:00.0: amdgpu: GPU reset(2) failed",
			"pcieport 0000:00:01.1: PCIe Bus Error: severity=Uncorrected (Fatal)",
			"pcieport 0000:00:01.1: AER: Multiple Uncorrectable (Non-Fatal) error message received from 0000:01:00.0",
			"[Hardware Error]: Uncorrected, software restartable error.",
			"Memory failure: 0x12345: recovery action for dirty LRU page: Recovered",
			"mlx5_core 0000:5e:00.0 eth2: TX timeout detected",
			"NETDEV WATCHDOG: eth2 (mlx5_core): transmit queue 5 timed out",
			"ionic 0000:09:00.0 enp9s0: Tx Timeout triggered - txq 3",
			"ionic 0000:09:00.0: FW Down: Stopping LIFs",
			"bnxt_en 0000:12:00.0 ens1np0: Fatal firmware reset event, data1: 0x201, data2: 0x0, min wait 1300 ms, max wait 4200 ms",
		},
		linkDown: {
			"bnxt_en 0000:12:00.0 ens1np0: NIC Link is Down",
			"ionic 0000:09:00.0 enp9s0: Link down",
			"ice 0000:31:00.0 eth0: NIC Link is Down",
			"rxe1: Port: 1 Link DOWN",
		},
		warning: {
			"NVRM: Xid (PCI:0000:18:00): 13, Graphics Exception",
			"NVRM: Xid (PCI:0018:01:00): 145, pid=876767, name=a, RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0409a0c2 0x00000008)",
			"NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
			"amdgpu 0000:05:00.0: amdgpu: 2 correctable hardware errors detected in umc block",
			"amdgpu 0000:25:00.0: amdgpu: SMU: I'm not done with your previous command: SMN_C2PMSG_66:0x00000009 SMN_C2PMSG_82:0x00000001",
			"amdgpu 0000:25:00.0: amdgpu: MES(0) failed to respond to msg=REMOVE_QUEUE",
			"amdgpu 0000:05:00.0: amdgpu: [Hardware Error]: aca entry[00].STATUS=0xdc2040000400011b",
			"{1}[Hardware Error]: event severity: corrected",
			"[Hardware Error]: Corrected error, no action required.",
			"pcieport 0000:00:01.1: PCIe Bus Error: severity=Correctable, type=Data Link Layer, (Transmitter ID)",
		},
		harmless: {
			"mlx5_core 0000:5e:00.0: MLX5E: StrdRq(1) RqSz(8) StrdSz(2048) RxCqeCmprss(0)",
			"iommu: Default domain type: Translated",
			"amdgpu 0000:05:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
			"amdgpu 0000:05:00.0: amdgpu: SRAM ECC is active.",
			"mlx5_core 0000:5e:00.0 eth2: Link up",
			"mlx5_core 0000:5e:00.0 mlx5_2: Port: 1 Link ACTIVE",
			"infiniband rxe1: set active",
			"ata3: SATA link down (SStatus 0 SControl 300)",
			"veth1a2b3c: Link is Down",
			"docker0: port 1(veth1a2b3c) entered disabled state",
			"NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  595.45.04",
			"nvidia-nvswitch2: open (major=510)",
			"pcieport 0000:00:01.1: DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+ SwTrigger+ RP PIO Log 6",
		},
	} {
		for _, line := range lines {
			if got, _ := classify(line, infoLevel); got != want {
				t.Errorf("%s: severity %d, want %d", line, got, want)
			}
		}
	}
}

func TestALinkThatGoesDownIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"mlx5_core 0000:5e:00.0 ens1f0np0: Link down":       "ens1f0np0",
		"bnxt_en 0000:12:00.0 eth3.100: NIC Link is Down":   "eth3.100",
		"mlx5_core 0000:5e:00.0 mlx5_10: Port: 1 Link DOWN": "mlx5_10",
		"infiniband rxe1: set down":                         "rxe1",
	} {
		if _, got := classify(line, errorLevel); got != want {
			t.Errorf("%s names %q", line, got)
		}
	}
}

func TestAnUnknownErrorOfAGPUOrFabricDriverIsAWarning(t *testing.T) {
	for line, want := range map[string]severity{
		"amdgpu 0000:05:00.0: amdgpu: something new":        warning,
		"[drm:amdgpu_new [amdgpu]] *ERROR* something new":   warning,
		"nvidia-uvm: something new":                         warning,
		"mlx5_core 0000:5e:00.0: something new":             warning,
		"bnxt_en 0000:12:00.0 bnxt_re0: something new":      warning,
		"ionic 0000:09:00.0: something new":                 warning,
		"infiniband mlx5_0: something new":                  warning,
		"usb 1-1: device descriptor read/64, error -71":     harmless,
		"ACPI Error: No handler for Region [SYSI] (0000ab)": harmless,
	} {
		if got, _ := classify(line, errorLevel); got != want {
			t.Errorf("%s: severity %d, want %d", line, got, want)
		}
		if got, _ := classify(line, errorLevel+1); got != harmless {
			t.Errorf("%s below the level of errors: severity %d", line, got)
		}
	}
}
