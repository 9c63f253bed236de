// Preloaded, this makes the CUDA driver accept kernels without running them,
// from the LOST_KERNEL'th launch that muster makes on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef int launcher(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
static launcher *real_launch;

static int launch(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                  void *stream, void **parameters, void **extra) {
  static int launches;
  if (++launches >= atoi(getenv("LOST_KERNEL"))) return 0;
  return real_launch(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra);
}

void *dlsym(void *library, const char *name) {
  void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (strcmp(name, "cuLaunchKernel")) return real(library, name);
  real_launch = real(library, name);
  return launch;
}
