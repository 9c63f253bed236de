// Stands in front of the real NCCL, to which it is linked, and flips one bit of
// one output on the device: bit 0 of byte 12345, after the FLIP_CALL'th large all_reduce.
// With IDLE_IN_PLACE, large calls in place do nothing.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int ncclAllReduce(void *send, char *recv, size_t count, int type, int op, void *comm, void *stream) {
  static int calls;
  static int (*real)(void *, void *, size_t, int, int, void *, void *);
  if (!real) real = dlsym(dlopen("libnccl.so.2", RTLD_LAZY), "ncclAllReduce");
  if (count > 12345 && send == recv && getenv("IDLE_IN_PLACE")) return 0;
  int result = real(send, recv, count, type, op, comm, stream);
  if (count > 12345 && getenv("FLIP_CALL") && ++calls == atoi(getenv("FLIP_CALL"))) {
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*synchronize)(void *) = dlsym(cuda, "cuStreamSynchronize");
    int (*download)(void *, void *, size_t) = dlsym(cuda, "cuMemcpyDtoH_v2");
    int (*set)(void *, unsigned char, size_t, void *) = dlsym(cuda, "cuMemsetD8Async");
    unsigned char byte;
    if (synchronize(stream) || download(&byte, recv + 12345, 1) || set(recv + 12345, byte ^ 1, 1, stream)) abort();
  }
  return result;
}
