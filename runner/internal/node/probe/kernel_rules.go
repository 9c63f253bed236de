package probe

import "slices"

// kernelRules is the table of kernel-log lines. The first rule that matches decides.
//
// The patterns follow the messages in the source of Linux 6.12 and of NVIDIA's open
// kernel modules 595. An example is a line from a log, or the driver's message with its fields filled in.
func kernelRules() []rule {
	return slices.Concat(amdgpuRules(), nvidiaRules(), nicRules(), pcieRules(), memoryRules(), systemRules())
}

func amdgpuRules() []rule {
	const gpu = "amdgpu 0000:05:00.0: amdgpu: "
	return []rule{
		// The driver prints the counts of every die when one die has an error.
		{harmless, `\b0 (new )?(uncorrectable|correctable|deferred) hardware errors`,
			gpu + "socket: 1, die: 0, 0 new uncorrectable hardware errors detected in umc block"},
		// A total may be old. A new error has a line of its own.
		{warning, `hardware errors detected in total`,
			gpu + "socket: 1, die: 0, 3 uncorrectable hardware errors detected in total in umc block"},
		{failure, `amdgpu.*\b(uncorrectable|deferred) hardware error`,
			gpu + "socket: 1, die: 0, 1 new uncorrectable hardware errors detected in umc block"},
		{warning, `amdgpu.*\bcorrectable hardware error`,
			gpu + "socket: 1, die: 0, 1 new correctable hardware errors detected in umc block"},
		// This heading comes before correctable errors too.
		{warning, `Accelerator Check Architecture`, gpu + "[Hardware Error]: Accelerator Check Architecture events logged"},
		{failure, `amdgpu.*([Pp]oison (is )?(creat|consum)|Poison detected)`,
			gpu + "poison is consumed by client 12, kick off gpu reset flow"},
		{failure, `amdgpu.*bad page.*threshold`, gpu + "Saved bad pages 130 reaches threshold value 128"},

		{failure, `amdgpu.*device lost from bus`, gpu + "device lost from bus!"},
		{failure, `GPU reset( begin|\(\d+\)| succeeded| end| failed)|VRAM is lost`, gpu + "GPU reset begin!"},
		{failure, `amdgpu.*[Mm]ode ?[12] reset failed`, gpu + "Mode2 reset failed!"},
		{failure, `amdgpu.*(ring \S+ timeout|GPU [Hh]ang)`, gpu + "ring sdma0 timeout, signaled seq=4410, emitted seq=4412"},
		{failure, `amdgpu.*Fatal error during GPU init`, gpu + "Fatal error during GPU init"},
		{failure, `amdgpu.*init of IP block.*failed`,
			"[drm:amdgpu_device_ip_init [amdgpu]] *ERROR* hw_init of IP block <psp> failed -22"},
		{failure, `amdgpu.*(over temperature range|Critical Temperature Fault)`,
			gpu + "ERROR: GPU over temperature range(SW CTF) detected!"},

		{failure, `amdgpu.*page fault`, gpu + "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770)"},
		{failure, `amdgpu.*PROTECTION_FAULT`, gpu + "VM_L2_PROTECTION_FAULT_STATUS:0x00301031"},
		{failure, `amdgpu.*Illegal register access`,
			"[drm:gfx_v9_0_priv_reg_irq [amdgpu]] *ERROR* Illegal register access in command stream"},
		{failure, `amdgpu.*sq_intr: error`,
			"amdgpu: sq_intr: error, se 2, data 0x200000, sh 0, priv 1, wave_id 0, simd_id 0, cu_id 6, err_type 2"},

		{failure, `amdgpu.*unrecoverable state`,
			gpu + "The cp might be in an unrecoverable state due to an unsuccessful queues preemption"},
		{failure, `amdgpu.*fence wait.*time`, gpu + "qcm fence wait loop timeout expired"},
		{failure, `amdgpu.*preemption (failed|time)`, gpu + "XCC 0: Queue preemption failed for queue with doorbell_id: 80004008"},
		{failure, `amdgpu.*Failed to evict`, gpu + "Failed to evict process queues"},
		{failure, `amdgpu.*No more SDMA queue`, gpu + "No more SDMA queue to allocate"},

		// A firmware that stays silent ends in a reset, which fails the case.
		{warning, `amdgpu.*SMU: (response:|I'm not done)`,
			gpu + "SMU: response:0xFFFFFFFF for index:7 param:0x00000001 message:GetMetricsTable?"},
		{warning, `amdgpu.*MES(\(\d+\))? failed to respond`, gpu + "MES failed to respond to msg=ADD_QUEUE"},
		{warning, `amdgpu.*throttl`,
			gpu + "WARN: GPU is throttled, expect performance decrease. PPT."},
		{warning, `amdgpu.*oversubscribed`, "amdgpu: Runlist is getting oversubscribed. Expect reduced ROCm performance."},
	}
}

func nvidiaRules() []rule {
	const xid = `NVRM: Xid \([^)]*\): `
	return []rule{
		// A program's own fault raises these, and so does killing it.
		{warning, xid + `(13|31|43|45),`, "NVRM: Xid (PCI:0000:38:00): 43, pid=2924364, name=pt_main_thread, Ch 00000008"},
		// These tell of routine memory repair, and of errors that were corrected or contained.
		{warning, xid + `(63|92|94|121|176),`, "NVRM: Xid (PCI:0000:18:00): 92, High single-bit ECC error rate"},
		{warning, xid + `(14[4-9]|150),.* Nonfatal `,
			"NVRM: Xid (PCI:0018:01:00): 149, NETIR_BER_EVENT Nonfatal XC0 i0 Link 03 (0x00086226 0x00000001 0x00000000 0x00000000 0x00000000 0x00000000)"},
		{warning, xid + `154,.* to 0x0 \(None\)`,
			"NVRM: Xid (PCI:0009:01:00): 154, GPU recovery action changed from 0x4 (Drain and Reset) to 0x0 (None)"},
		{failure, `NVRM: Xid \(`, "NVRM: Xid (PCI:0000:05:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."},
		{failure, `fallen off the bus`, "NVRM: GPU 0000:29:00.0: GPU has fallen off the bus."},
		{failure, `NVRM: .*(NV_ERR_RESET_REQUIRED|NV_ERR_GPU_IS_LOST|needs to be reset)`,
			"NVRM: Rate limiting GSP RPC error prints for GPU at PCI:0000:9b:00 (printing 1 of every 30).  The GPU likely needs to be reset."},
		{failure, `NVRM: .*(RmInitAdapter|rm_init_adapter) failed`,
			"NVRM: GPU 0000:18:00.0: rm_init_adapter failed, device minor number 0"},
		// This driver gives its lines no level, so only their words tell an error.
		{warning, `NVRM: .*(?i:fail|error|timeout|timed out)`,
			"NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!"},
		{failure, `SXid \([^)]*\): \d+, Fatal`, "nvidia-nvswitch0: SXid (PCI:0000:00:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"},
		{warning, `SXid \(`,
			"nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV error (First)"},
		{failure, `nvidia.peermem.*invalid context`,
			"nvidia-peermem nv_get_p2p_free_callback:127 ERROR detected invalid context, skipping further processing"},
	}
}

func nicRules() []rule {
	const (
		mlx5  = "mlx5_core 0000:5e:00.0: "
		bnxt  = "bnxt_en 0000:12:00.0 ens1np0: "
		ionic = "ionic 0000:09:00.0: "
	)
	return []rule{
		// Only an interface with a PCI address is a NIC. Virtual interfaces and SATA ports also log "link down".
		{linkDown, `^\w+ [0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]:? ([\w.-]+):? (?:NIC )?Link (?:is )?[Dd]own`,
			"mlx5_core 0000:5e:00.0 eth2: Link down"},
		{linkDown, `([\w.-]+): Port: \d+ Link DOWN`, "mlx5_core 0000:5e:00.0 mlx5_2: Port: 1 Link DOWN"},
		{linkDown, `([\w.-]+): (?:rxe_port_down: )?set down$`, "infiniband rxe1: set down"},
		{linkDown, `\b(ib\w+): [Ll]ost carrier`, "systemd-networkd[1190]: ib0: Lost carrier"},
		{failure, `NETDEV WATCHDOG: .*timed out`, bnxt + "NETDEV WATCHDOG: CPU: 12: transmit queue 3 timed out 5120 ms"},
		{failure, `TX timeout|Tx Timeout|transmit timeout`, bnxt + "TX timeout detected, starting reset task!"},

		{failure, `mlx5.*(health compromised|Fatal error \d+ detected|PCI slot is unavailable)`,
			mlx5 + "poll_health:835:(pid 0): device's health compromised - reached miss count"},
		// The firmware's severities are those of syslog.
		{failure, `mlx5.*Health issue observed.*severity\([0-3]\)`,
			mlx5 + "print_health_info:430:(pid 0): Health issue observed, firmware internal error, severity(3) ERROR:"},
		{warning, `mlx5.*Health issue observed`,
			mlx5 + "print_health_info:430:(pid 0): Health issue observed, firmware internal error, severity(4) WARNING:"},
		{failure, `mlx5.*timeout\. Will cause a leak`,
			mlx5 + "wait_func:1132:(pid 4242): CREATE_MKEY(0x200) timeout. Will cause a leak of a command resource"},
		{failure, `mlx5.*High [Tt]emperature`, mlx5 + "Port module event[error]: module 0, Cable error, High Temperature"},
		{warning, `mlx5.*Port module event.*Cable (unplugged|error)`, mlx5 + "Port module event: module 1, Cable unplugged"},
		{failure, `mlx5.*[Ee]rror cqe`,
			"mlx5_core 0000:5e:00.0 eth2: Error cqe on cqn 0x41a, ci 0x0, qn 0x11a4, opcode 0xd, syndrome 0x4, vendor syndrome 0x51"},
		// Only the kernel's own connections log this, such as those of a file system.
		{warning, `mlx5.*WC error: `, "infiniband mlx5_0: dump_cqe:273:(pid 0): WC error: 10, Message: remote access error"},
		{warning, `mlx5.*op_mod\(0x[0-9a-f]+\) failed`,
			mlx5 + "mlx5_cmd_out_err:838:(pid 268269): ACCESS_REG(0x805) op_mod(0x1) failed, status bad operation(0x2), syndrome (0x305684), err(-22)"},
		{warning, `mlx5.*insufficient power`, mlx5 + "mlx5_pcie_event:299:(pid 268269): Detected insufficient power on the PCIe slot (27W)."},

		{failure, `bnxt.*FW STALL`,
			"bnxt_en 0000:12:00.0: QPLIB: bnxt_re_is_fw_stalled: FW STALL Detected. cmdq[0xe]=0x3 waited (103641 > 100000) msec active 1"},
		{failure, `bnxt.*(firmware fatal condition|firmware reset event|Firmware reset aborted)`,
			bnxt + "Detected firmware fatal condition, initiating reset"},
		{failure, `bnxt.*Error \(timeout: \d+\) msg`, bnxt + "Error (timeout: 5000015) msg {0x23 0x1a4f} len:0"},
		{failure, `bnxt.*gone above the (critical|fatal) thermal`, bnxt + "Chip temperature has gone above the critical thermal threshold!"},
		{warning, `bnxt.*gone above the \w+ thermal`, bnxt + "Chip temperature has gone above the warning thermal threshold!"},
		{warning, `bnxt.*Failed to \w+ HW QP`, "bnxt_en 0000:12:00.0 bnxt_re0: Failed to modify HW QP"},
		{failure, `ib_umem_get failed`, "infiniband bnxt_re0: bnxt_re_reg_user_mr: ib_umem_get failed! rc = -14"},

		{failure, `ionic.*FW (heartbeat stalled|stopped|Down)`, ionic + "FW heartbeat stalled at 184213"},
		{failure, `ionic.*DEVCMD .* timeout`, ionic + "DEVCMD IONIC_CMD_RDMA_CREATE_CQ (52) timeout after 5 secs"},
		{failure, `failed to reset rdma`, "ionic 0000:09:00.0 ionic_0: failed to reset rdma -110"},

		{failure, `qp#\d+ .*non-flush error status`, "rxe1: qp#120 make_send_cqe: non-flush error status = 12"},
		{failure, `Fatal error \(\d+\) on MAD QP`, "infiniband mlx5_0: Fatal error (1) on MAD QP (1)"},
		{failure, `[Cc]atastrophic error|Internal error detected`, "mlx4_core 0000:04:00.0: Internal error detected:"},
	}
}

func pcieRules() []rule {
	const port = "pcieport 0000:00:01.1: "
	return []rule{
		// Linux 6.8 changed "Corrected" and "Uncorrected" to "Correctable" and "Uncorrectable".
		{warning, `AER: (Multiple )?Correct(ed|able) error`, port + "AER: Correctable error message received from 0000:01:00.0"},
		{warning, `severity[=:] ?[Cc]orrect(ed|able)`, port + "PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)"},
		{failure, `AER: (Multiple )?Uncorrect`, port + "AER: Uncorrected (Non-Fatal) error received: 0000:01:00.0"},
		{failure, `severity=Uncorrect`, port + "PCIe Bus Error: severity=Uncorrectable (Fatal), type=Transaction Layer, (Receiver ID)"},
		{failure, `AER: device recovery failed`, port + "AER: device recovery failed"},
		{failure, `DPC: containment event`, port + "DPC: containment event, status:0x1f01: unmasked uncorrectable error detected"},
		{failure, `EDR: EDR event`, port + "EDR: EDR event received"},
		{failure, `Slot\([^)]*\): (Link Down|Card not present)`, port + "pciehp: Slot(3): Link Down"},
		{failure, `IO_PAGE_FAULT`,
			"mlx5_core 0000:5e:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0035 address=0xfe7f0000 flags=0x0020]"},
		{failure, `DMAR:.*\bfault\b`, "DMAR: DRHD: handling fault status reg 2"},
	}
}

func memoryRules() []rule {
	return []rule{
		{failure, `event severity: (fatal|recoverable)`, "{1}[Hardware Error]: event severity: recoverable"},
		{failure, `Machine Check Exception`, "mce: [Hardware Error]: CPU 0: Machine Check Exception: 5 Bank 1: bd80000000100134"},
		{failure, `Uncorrected(,| hardware| memory)[a-z ]* error|Uncorrected error`,
			"mce: Uncorrected hardware memory error in user-access at 12345000"},
		{failure, `^Memory failure: `, "Memory failure: 0x12345: Sending SIGBUS to muster:4242 due to hardware memory corruption"},
		{failure, `EDAC .* UE `, "EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#0_DIMM#0 (channel:0 slot:0 page:0x12345)"},
		{warning, `EDAC .* CE `, "EDAC MC0: 1 CE memory read error on CPU_SrcID#0_MC#0_Chan#0_DIMM#0 (channel:0 slot:0 page:0x12345)"},
		{warning, `\[Hardware Error\]`, "mce: [Hardware Error]: Machine check events logged"},
		{failure, `[Oo]ut of memory.*: Kill`, "Memory cgroup out of memory: Killed process 4242 (muster) total-vm:1241000kB"},
		{failure, `oom-kill:`, "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0-1,task=muster,pid=4242,uid=0"},
	}
}

func systemRules() []rule {
	return []rule{
		{failure, `segfault at .* in lib(nccl|rccl)`,
			"python[4242]: segfault at 7f797fe00000 ip 00007f7c7ac69996 sp 00007f7c12fd7c30 error 4 in libnccl.so.2[7f7c7ac00000+d3d3000]"},
		// Another program's crash is no fault of the node.
		{warning, `segfault at |^traps: `,
			"traps: python[4242] general protection fault ip:7f7c7ac69996 sp:7f7c12fd7c30 error:0 in libc.so.6[7f7c7ac00000+155000]"},
		{failure, `general protection fault`, "general protection fault, probably for non-canonical address 0xdead000000000122: 0000 [#1] SMP NOPTI"},
		{failure, `Kernel panic`, "Kernel panic - not syncing: Fatal exception"},
		{failure, `\bOops\b`, "Oops: 0002 [#1] SMP NOPTI"},
		{failure, `\bBUG: |^kernel BUG at`, "watchdog: BUG: soft lockup - CPU#0 stuck for 27s! [cuda-EvtHandlr:2255424]"},
		{failure, `hard LOCKUP`, "watchdog: Watchdog detected hard LOCKUP on cpu 12"},
		{failure, `rcu.*detected (expedited )?stall`, "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:"},
		{failure, `blocked for more than \d+ seconds`, "INFO: task kcompactd1:1177 blocked for more than 120 seconds."},
		// A BMC's empty virtual drive gives these whenever something scans the disks.
		{harmless, `I/O error.* dev (sr|fd)\d`, "I/O error, dev sr0, sector 0 op 0x0:(READ) flags 0x80700 phys_seg 1 prio class 2"},
		{failure, `I/O error`, "I/O error, dev nvme0n1, sector 2048 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 2"},
		{failure, `EXT4-fs error`, "EXT4-fs error (device nvme0n1p2): ext4_lookup:1855: inode #2: comm ls: deleted inode referenced: 12"},
		{warning, `Call Trace:`, "Call Trace:"},
		{warning, `RT throttling`, "sched: RT throttling activated"},
	}
}
