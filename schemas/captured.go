package schemas

import "regexp"

var capturedName = regexp.MustCompile(`^((NCCL|RCCL|UCX|HIP|ROCR|ROCM|HSA|CUDA|GPU|IONIC|ANP|FI|OFI|MUSTER_[NR]CCL)_.*|PATH|LD_LIBRARY_PATH|LD_PRELOAD)$`)

// Captured reports whether the variable bears on results, so that run.json records it.
func (v Variable) Captured() bool { return capturedName.MatchString(string(v)) }
