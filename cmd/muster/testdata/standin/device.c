#include "standin.h"
#include <pthread.h>
#include <time.h>

#ifdef NVIDIA
#define API(hip, cuda) cuda
#else
#define API(hip, cuda) hip
#endif

// The real kernel, run on the CPU one thread at a time.
static struct { unsigned x, y; } blockIdx, blockDim, threadIdx, gridDim;
#define KERNEL static
#define atomicAdd(p, v) (*(p) += (v))
#define atomicMin(p, v) (*(p) = *(p) < (v) ? *(p) : (v))
#include "tile.hip"
#ifdef BURN
#include "burn/kernels.h"
#else
#define spend(part, amount)
#endif

typedef struct task { void (*work)(void *); struct task *next; size_t bytes; char argument[]; } task;
static struct { pthread_mutex_t lock; pthread_cond_t filled; task *head, *tail; _Atomic long queued, done; } the_stream =
    {.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};

static void *drain(void *unused) {
  for (;;) {
    pthread_mutex_lock(&the_stream.lock);
    while (!the_stream.head) pthread_cond_wait(&the_stream.filled, &the_stream.lock);
    task *t = the_stream.head;
    the_stream.head = t->next;
    pthread_mutex_unlock(&the_stream.lock);
    t->work(t->argument);
    free(t);
    the_stream.done++;
  }
  return unused;
}

typedef struct { task *first, **end; } graph;
static graph *capturing;
int graphs, gpu_in_use;
static __thread long last_queued;

void enqueue(void (*work)(void *), const void *argument, size_t bytes) {
  task *t = calloc(1, sizeof *t + bytes);
  t->work = work, t->bytes = bytes;
  memcpy(t->argument, argument, bytes);
  if (capturing) {
    *capturing->end = t, capturing->end = &t->next;
    return;
  }
  pthread_mutex_lock(&the_stream.lock);
  if (the_stream.head) the_stream.tail->next = t; else the_stream.head = t;
  the_stream.tail = t;
  last_queued = ++the_stream.queued;
  pthread_cond_signal(&the_stream.filled);
  pthread_mutex_unlock(&the_stream.lock);
}

// As on a GPU, the selected device belongs to the thread.
static __thread int selected;
void check_stream(void *stream) { if (stream != &the_stream || !selected) abort(); }

static int gpus(void) { return atoi(setting("STANDIN_GPUS", "8")); }
static size_t memory(void) { return atol(setting("STANDIN_MEMORY", "1073741824")); }
static int select_device(void) { selected = 1; return strcmp(fault("open"), "error") ? 0 : 214; }

int API(hipInit, cuInit)(unsigned flags) { return gpus() && !flags ? atoi(setting("STANDIN_INIT", "0")) : 100; }
int API(hipRuntimeGetVersion, cuDriverGetVersion)(int *v) { *v = API(60342134, 13000); return 0; }
int API(hipGetDeviceCount, cuDeviceGetCount)(int *count) { *count = gpus(); return 0; }
int API(hipDeviceGet, cuDeviceGet)(int *device, int ordinal) { *device = ordinal; return ordinal < gpus() ? 0 : 101; }
int API(hipDeviceGetName, cuDeviceGetName)(char *name, int length, int device) {
  snprintf(name, length, "%s", setting("STANDIN_MODEL", "Stand-in GPU"));
  return device < 0;
}
int API(hipDeviceGetPCIBusId, cuDeviceGetPCIBusId)(char *id, int length, int device) {
  snprintf(id, length, "ffff:%02X:00.0", getenv("STANDIN_SAME_GPU") ? 0 : device);
  return 0;
}
int API(hipMemGetInfo, cuMemGetInfo_v2)(size_t *free, size_t *total) {
  *total = memory();
  *free = leaked_on_gpu < *total ? *total - leaked_on_gpu : 0;
  return 0;
}
char *scratch;
int allocate_device(void **p, size_t bytes, size_t header) {
  if (bytes > memory() || posix_memalign(p, 256, header + bytes)) return 2;
  *p = (char *)*p + header;
  scratch = (char *)*p + bytes - (1 << 20);
  return 0;
}
int API(hipMalloc, cuMemAlloc_v2)(void **p, size_t bytes) { return allocate_device(p, bytes, 0); }
int API(hipFree, cuMemFree_v2)(void *p) {
  if (the_stream.done < last_queued) abort(); // an operation of this thread may still touch it
  free(p);
  return 0;
}
int API(hipHostMalloc, cuMemHostAlloc)(void **p, size_t bytes, unsigned flags) { *p = malloc(bytes); return flags; }

typedef struct { void *dst, *src; size_t bytes; } copy;
static void run_copy(void *argument) { copy *c = argument; memcpy(c->dst, c->src, c->bytes); spend("host", c->bytes); }
int API(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2)(void *dst, void *src, size_t bytes, void *stream) {
  check_stream(stream);
  enqueue(run_copy, &(copy){dst, src, bytes}, sizeof(copy));
  return 0;
}
int API(hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2)(void *dst, void *src, size_t bytes, void *stream) {
  if (barriers == FAULTY_BARRIER && !strcmp(fault("check"), "error")) return 214;
  if (barriers > 0 && getenv("STANDIN_LOST_COPIES")) return 0;
  return API(hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2)(dst, src, bytes, stream);
}

int API(hipStreamCreateWithFlags, cuStreamCreate)(void **stream, unsigned flags) {
  // All streams are one, so ranks that launch on their communicators in different orders deadlock.
  static _Atomic int streams;
  pthread_t thread;
  *stream = &the_stream;
  return flags != 1 || (!streams++ && pthread_create(&thread, NULL, drain, NULL));
}
// Sleeping keeps many ranks on few CPUs from starving the streams.
static int reached(long position) { return the_stream.done >= position ? 0 : (usleep(20), 600); }
int API(hipStreamQuery, cuStreamQuery)(void *stream) {
  check_stream(stream);
  return barriers > 0 && getenv("STANDIN_HASTY_STREAM") ? 0 : reached(the_stream.queued);
}

typedef struct { long position; int timed; double milliseconds; } event;
static void stamp(void *argument) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  (*(event **)argument)->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
#ifdef BURN
  (*(event **)argument)->milliseconds = device_clock;
#endif
}
int API(hipEventCreateWithFlags, cuEventCreate)(event **e, unsigned flags) { *e = calloc(1, sizeof **e), (*e)->timed = !flags; return flags & ~2u; }
int API(hipEventRecord, cuEventRecord)(event *e, void *stream) {
  check_stream(stream);
  if (capturing) return 900;
  if (e->timed) enqueue(stamp, &e, sizeof e);
  e->position = the_stream.queued;
  return 0;
}
int API(hipEventQuery, cuEventQuery)(event *e) { return reached(e->position); }
int API(hipEventElapsedTime, cuEventElapsedTime)(float *milliseconds, event *from, event *to) {
  *milliseconds = to->milliseconds - from->milliseconds;
  return from->timed && to->timed ? reached(to->position) : 400;
}

int API(hipStreamBeginCapture, cuStreamBeginCapture_v2)(void *stream, int mode) {
  check_stream(stream);
  capturing = calloc(1, sizeof *capturing), capturing->end = &capturing->first, graphs++;
  return mode != 1;
}
int API(hipStreamEndCapture, cuStreamEndCapture)(void *stream, graph **g) { check_stream(stream); *g = capturing, capturing = NULL; return 0; }
int API(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)(graph **executable, graph *g, uint64_t flags) { *executable = g, graphs++; return flags; }
int API(hipGraphLaunch, cuGraphLaunch)(graph *g, void *stream) {
  check_stream(stream);
  for (task *t = g->first; t && !getenv("STANDIN_IDLE_GRAPHS"); t = t->next) enqueue(t->work, t->argument, t->bytes);
  return 0;
}
int API(hipGraphExecDestroy, cuGraphExecDestroy)(graph *g) { graphs--; return !g; }
int API(hipGraphDestroy, cuGraphDestroy)(graph *g) { graphs--; return !g; }

static const char compiled[] = "stand-in code object";
// The stand-in cannot compile PTX, so under NVIDIA's names muster must check on the host.
#ifndef BURN
int API(hipModuleLoadData, cuModuleLoadData)(void **module, const void *image) { *module = 0; return strcmp(image, compiled) ? 222 : 0; }
int API(hipModuleGetFunction, cuModuleGetFunction)(void **function, void *module, const char *name) {
  *function = muster_tile;
  return module || strcmp(name, "muster_tile") ? 500 : 0;
}

typedef struct { unsigned width, height, threads; job *job; } launch;
static void run_kernel(void *argument) {
  launch *l = argument;
  if (l->job->element && getenv("STANDIN_BLIND_KERNEL")) return;
  gridDim.x = l->width, blockDim.x = l->threads;
  for (blockIdx.y = 0; blockIdx.y < l->height; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < l->width; blockIdx.x++)
      for (threadIdx.x = 0; threadIdx.x < l->threads; threadIdx.x++) muster_tile(l->job);
}
int API(hipModuleLaunchKernel, cuLaunchKernel)(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                               unsigned bz, unsigned shared, void *stream, void **parameters, void **extra) {
  check_stream(stream);
  if (function != muster_tile || !gx || !gy || gy > 65535 || gz * by * bz != 1 || shared || extra) return 1;
  if (barriers > 0 && getenv("STANDIN_LOST_KERNELS")) return 0;
  enqueue(run_kernel, &(launch){gx, gy, bx, *(job **)parameters[0]}, sizeof(launch));
  return 0;
}
#endif

#ifdef NVIDIA
int cuMemGetHandleForAddressRange(int *fd, void *p, size_t bytes, int kind, uint64_t flags) { *fd = dup(2); return !p || bytes % 4096 || kind != 1 || flags; }
int cuGetErrorString(int code, const char **text) { *text = "stand-in error"; return !code; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = (char *)&the_stream + device; return device < 0; }
int device_of(void *context) { return (char *)context - (char *)&the_stream; }
int cuCtxSetCurrent(void *context) {
  gpu_in_use = device_of(context);
  return gpu_in_use >= 0 && gpu_in_use < gpus() ? select_device() : 201;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 75 ? 9 : 0; return device < 0; }
#else
int hsa_amd_portable_export_dmabuf(void *p, size_t bytes, int *fd, uint64_t *offset) { *fd = dup(2), *offset = 0; return !p || !bytes; }
const char *hipGetErrorString(int code) { return code ? "stand-in error" : "no error"; }
int hipSetDevice(int device) { gpu_in_use = device; return device < gpus() ? select_device() : 101; }
int hipGetDevicePropertiesR0600(char *properties, int device) {
  memset(properties, 0, 1472);
  strcpy(properties + 1160, setting("STANDIN_ARCH", "gfx942:sramecc+:xnack-"));
  return device < 0;
}

int hiprtcCreateProgram(void **program, const char *source, const char *name, int headers, void *sources, void *names) {
  *program = (void *)compiled;
  return !strstr(source, "KERNEL void muster_") || !name || headers || sources || names;
}
int hiprtcCompileProgram(void *program, int count, const char **options) {
  if (count == 1 && !strcmp(options[0], "--offload-arch=gfx9999")) abort(); // as the real one does on a GPU it does not know
  return program != compiled;
}
int hiprtcGetCodeSize(void *program, size_t *bytes) { *bytes = strlen(program) + 1; return 0; }
int hiprtcGetCode(void *program, char *code) { strcpy(code, program); return 0; }
int hiprtcGetProgramLogSize(void *program, size_t *bytes) { *bytes = 0; return !program; }
int hiprtcGetProgramLog(void *program, char *log) { return !program || !log; }
#endif
