// A part of device.c: the real kernels of the burn stage, run on the CPU, and copies between GPUs.
#include "burn.h"

#define word burn_word
#define HELPER static
#include "../../../../../runner/internal/node/workload/burn/burn.hip"
#undef word

static double device_clock;
static int own_gpu = -1;

int is_faulty(const char *fault) {
  char wanted[64];
  snprintf(wanted, sizeof wanted, "%s@%d", fault, own_gpu);
  return !strcmp(wanted, setting("STANDIN_BURN", ""));
}

double spend(const char *part, double amount) {
  double billions_a_second = !strcmp(part, "memory") ? 4000 : !strcmp(part, "host") ? 50 : !strcmp(part, "peer") ? 45 : 0.01;
  char slow[32];
  snprintf(slow, sizeof slow, "slow-%s", part);
  double milliseconds = (is_faulty(slow) ? 3 : 1) * amount / billions_a_second / 1e6;
  device_clock += milliseconds;
  return milliseconds;
}

enum { COMPARE, PATTERN, COPY, TRIAD, KERNELS };
static const struct { const char *name; int parameters, arrays; } kernels[KERNELS] = {
    {"muster_compare", 5, 2}, {"muster_pattern", 9, 1}, {"muster_copy", 3, 2}, {"muster_triad", 4, 3}};

// Under NVIDIA's names the module is PTX, in whose place the same kernels in C run.
int API(hipModuleLoadData, cuModuleLoadData)(void **module, const void *image) {
  own_gpu = gpu_in_use;
  *module = (void *)kernels;
  return strstr(image, API("stand-in code object", ".entry muster_compare")) ? 0 : 222;
}

int API(hipModuleGetFunction, cuModuleGetFunction)(const void **function, void *module, const char *name) {
  for (int i = 0; i < KERNELS; i++) {
    *function = &kernels[i];
    if (module == kernels && !strcmp(name, kernels[i].name)) return 0;
  }
  return 500;
}

typedef struct { int kernel; unsigned blocks, threads; u64 p[9]; } burn_launch;

static void run_burn_kernel(void *argument) {
  burn_launch *l = argument;
  const u64 *p = l->p;
  tally *t = l->kernel <= PATTERN ? (tally *)p[2] : NULL;
  const u64 wrong_before = t ? t->wrong_bits : 0;
  // Of the buffers, only those of the memory patterns are this large. Bit 2 of one byte in them stays at 1.
  if (t && p[1] > 1 << 16 && is_faulty("stuck-bit")) ((char *)p[0])[12345] |= 4;
  if (t && is_faulty("half-kernel")) l->p[1] /= 2;

  gridDim.x = l->blocks, blockDim.x = l->threads;
  for (blockIdx.x = 0; blockIdx.x < l->blocks; blockIdx.x++)
    for (threadIdx.x = 0; threadIdx.x < l->threads; threadIdx.x++) switch (l->kernel) {
      case COMPARE: muster_compare((void *)p[0], p[1], t, p[3], (void *)p[4]); break;
      case PATTERN: muster_pattern((void *)p[0], p[1], t, p[3], p[4], p[5], p[6], p[7], p[8]); break;
      case COPY: muster_copy((void *)p[0], p[1], (void *)p[2]); break;
      case TRIAD: if (!is_faulty("idle-triad")) muster_triad((void *)p[0], p[1], (void *)p[2], (void *)p[3]); break;
    }
  if (t && is_faulty("blind-kernel")) t->wrong_bits = wrong_before;
  spend("memory", 16.0 * p[1] * kernels[l->kernel].arrays);
}

int API(hipModuleLaunchKernel, cuLaunchKernel)(const char *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                               unsigned bz, unsigned shared, void *stream, u64 **parameters, void **extra) {
  check_stream(stream);
  if (gpu_in_use != own_gpu || !gx || gy * gz * by * bz != 1 || shared || extra) return 1;
  burn_launch l = {(function - (const char *)kernels) / sizeof *kernels, gx, bx};
  for (int i = 0; i < kernels[l.kernel].parameters; i++) l.p[i] = *parameters[i];
  enqueue(run_burn_kernel, &l, sizeof l);
  return 0;
}

// HIP names a device by its number, and CUDA by its context.
#ifdef NVIDIA
typedef void *device_name;
int device_of(void *context);
#else
typedef int device_name;
#define device_of(number) (number)
#endif

static unsigned enabled_peers;
int API(hipDeviceCanAccessPeer, cuDeviceCanAccessPeer)(int *can, int device, int peer) {
  *can = !getenv("STANDIN_NO_PEERS");
  return device == own_gpu && peer != own_gpu ? 0 : 101;
}
int API(hipDeviceEnablePeerAccess, cuCtxEnablePeerAccess)(device_name peer, unsigned flags) {
  enabled_peers |= 1u << device_of(peer);
  return gpu_in_use == own_gpu && device_of(peer) != own_gpu && !flags ? 0 : 1;
}

typedef struct { char *to, *from; size_t bytes; int destination; } peer_copy;
static void run_peer_copy(void *argument) {
  peer_copy *c = argument;
  memcpy(c->to, c->from, c->bytes);
  if (c->destination == 0 && is_faulty("bad-link")) c->to[77] ^= 0x10;
  spend("peer", c->bytes);
}
int API(hipMemcpyPeerAsync, cuMemcpyPeerAsync)(void *to, device_name to_device, void *from, device_name from_device, size_t bytes,
                                               void *stream) {
  check_stream(stream);
  const int destination = device_of(to_device), source = device_of(from_device);
  const int other = source == own_gpu ? destination : source;
  if ((source != own_gpu && destination != own_gpu) || !(enabled_peers >> other & 1)) return 1;
  enqueue(run_peer_copy, &(peer_copy){to, from, bytes, destination}, sizeof(peer_copy));
  return 0;
}
