package probe

import (
	"regexp"
	"strings"
	"sync"
)

type severity int

const (
	harmless severity = iota
	warning
	failure
)

type rule struct {
	severity severity
	pattern  *regexp.Regexp
}

// rules are tried in order. They match with case and on whole words, since
// looser ones also hit harmless lines such as mlx5's "RxCqeCmprss".
var rules = sync.OnceValue(func() []rule {
	anyOf := func(s severity, patterns ...string) rule {
		return rule{s, regexp.MustCompile(strings.Join(patterns, "|"))}
	}
	return []rule{
		anyOf(harmless, `\b0 (new )?(uncorrectable|correctable|deferred) hardware errors`),
		anyOf(warning,
			// Xids that a program's own fault or its being killed raises, and routine memory repair.
			`NVRM: Xid \([^)]*\): (13|31|43|45|63|92|94),`,
			`severity[=:] ?[Cc]orrect(ed|able)`, `AER: (Multiple )?Correct(ed|able) error`),
		anyOf(failure,
			`NVRM: Xid \(`, `fallen off the bus`, `SXid \(.*[^-]Fatal`, `nvidia.peermem.*invalid context`,
			`amdgpu.*(GPU reset|[Mm]ode ?2 reset failed|GPU [Hh]ang|ring \S+ timeout|page fault|PROTECTION_FAULT|Illegal register access)`,
			`amdgpu.*(unrecoverable state|[Ff]ence wait.*time|sq_intr|SRAM.?ECC|preemption (failed|time)|Failed to evict|No more SDMA queue)`,
			`amdgpu.*(uncorrectable|deferred hardware|[Pp]oison (is )?(creat|consum)|bad page.*threshold|Fatal error during GPU init|init of IP block.*failed)`,
			`Accelerator Check Architecture`, `IO_PAGE_FAULT`, `DMAR:.*\bfault\b`,
			`\b[Ll]ink (is )?[Dd]own\b`, `[Ll]ost carrier`, `\b(CQE|cqe|CQ) (with )?error`, `error cqe`, `[Cc]atastrophic`,
			`ib_umem_get failed`, `mlx5.*(High temperature|health compromised)`,
			`AER:.*Uncorrect`, `severity[=:] ?([Uu]ncorrect|[Ff]atal|[Rr]ecoverable)`, `DPC: containment`, `EDR: EDR event`, `Card not present`,
			`Machine Check Exception`, `[Uu]ncorrected (hardware )?(memory )?error`, `EDAC .* UE `,
			`Out of memory: Kill`, `oom-kill:`, `Kernel panic`, `general protection fault`, `segfault at .* in lib(nccl|rccl)`,
			`\bBUG: `, `\bOops\b`, `hard LOCKUP`, `rcu.*detected (expedited )?stall`, `blocked for more than \d+ seconds`,
			`I/O error`, `EXT4-fs error`),
		anyOf(warning,
			`SXid \(`, `amdgpu.*(correctable|throttl|oversubscribed)`, `\[Hardware Error\]`, `EDAC .* CE `, `segfault at `,
			`Call Trace:`, `RT throttling`, `mlx5.*(ACCESS_REG.*failed|insufficient power)`),
	}
})

func severityOf(line string) severity {
	for _, r := range rules() {
		if r.pattern.MatchString(line) {
			return r.severity
		}
	}
	return harmless
}
