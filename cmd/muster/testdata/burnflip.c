// Preloaded, this flips one bit in the GPU's memory behind muster's back: bit 3 of byte 12345 of
// the FLIP_GEMM'th product, or of the FLIP_ALLOCATION'th allocation after a kernel has first written it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *real_dlsym(void *library, const char *name) {
  void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  return real(library, name);
}

static int is_wanted(const char *variable, int number) { return getenv(variable) && atoi(getenv(variable)) == number; }

static void flip(char *buffer) {
  void *cuda = dlopen("libcuda.so.1", RTLD_LAZY);
  int (*synchronize)(void) = real_dlsym(cuda, "cuCtxSynchronize");
  int (*download)(void *, void *, size_t) = real_dlsym(cuda, "cuMemcpyDtoH_v2");
  int (*set)(void *, unsigned char, size_t) = real_dlsym(cuda, "cuMemsetD8_v2");
  unsigned char byte;
  if (synchronize() || download(&byte, buffer + 12345, 1) || set(buffer + 12345, byte ^ 8, 1) || synchronize()) abort();
}

static int (*real_gemm)(void *, int, int, int, int, int, void *, void *, int, int, void *, int, int, void *, void *, int, int, int, int);
static int gemm(void *handle, int op_a, int op_b, int m, int n, int k, void *alpha, void *a, int a_type, int lda, void *b, int b_type,
                int ldb, void *beta, void *c, int c_type, int ldc, int compute, int algorithm) {
  static int calls;
  int status = real_gemm(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute, algorithm);
  if (is_wanted("FLIP_GEMM", ++calls)) flip(c);
  return status;
}

static char *victim;
static int (*real_allocate)(char **, size_t);
static int allocate(char **address, size_t bytes) {
  static int calls;
  int result = real_allocate(address, bytes);
  if (is_wanted("FLIP_ALLOCATION", ++calls)) victim = *address;
  return result;
}

static int (*real_launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
static int launch(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                  void *stream, void **parameters, void **extra) {
  int result = real_launch(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
  if (victim && *(char **)parameters[0] == victim) {
    flip(victim);
    victim = NULL;
  }
  return result;
}

void *dlsym(void *library, const char *name) {
  void *symbol = real_dlsym(library, name);
  Dl_info caller;
  // NVIDIA's own libraries look these calls up too, and must get the real ones.
  if (!symbol || (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, ".so"))) return symbol;
  if (!strcmp(name, "cublasGemmEx")) return real_gemm = symbol, gemm;
  if (!strcmp(name, "cuMemAlloc_v2")) return real_allocate = symbol, allocate;
  if (!strcmp(name, "cuLaunchKernel")) return real_launch = symbol, launch;
  return symbol;
}
