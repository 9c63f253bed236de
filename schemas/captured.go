package schemas

import (
	"slices"
	"strings"
)

// Captured reports whether the variable bears on results, so that run.json records it.
func (v Variable) Captured() bool {
	prefixes := []string{
		"NCCL_", "RCCL_", "UCX_", "HIP_", "ROCR_", "ROCM_", "HSA_", "CUDA_", "GPU_", "IONIC_", "ANP_", "FI_", "OFI_",
		"MUSTER_NCCL_", "MUSTER_RCCL_",
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(string(v), prefix) }
	return slices.ContainsFunc(prefixes, hasPrefix) || v == "PATH" || v == "LD_LIBRARY_PATH" || v == "LD_PRELOAD"
}
