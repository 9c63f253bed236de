// The devices, and each version's table.
#include "netplugin.h"

logger say;
device devices[8] = {{"toy0", 1, {0}}, {"toy1", 1, {1}}};
static int device_count = PHYSICAL_DEVICES;

int bug(const char *name) {
  const char *planted = getenv("NETPLUGIN_BUG");
  return planted && !strcmp(planted, name);
}

static int count_devices(int *count) { *count = getenv("NETPLUGIN_MINIMAL") ? 1 : device_count; return OK; }

typedef struct { int count, members[]; } fusion;
static int fuse(int *index, const fusion *wanted) {
  if (wanted->count < 1 || wanted->count > PHYSICAL_DEVICES || device_count == 8) return INVALID_USAGE;
  device made = {.count = wanted->count};
  for (int i = 0; i < wanted->count; i++) {
    if ((unsigned)wanted->members[i] >= PHYSICAL_DEVICES) return INVALID_USAGE;
    made.members[i] = wanted->members[i];
    sprintf(made.name + strlen(made.name), "%stoy%d", i ? "+" : "", wanted->members[i]);
  }
  devices[*index = device_count++] = made;
  INFO("NET/Toy : Made virtual device [%d] name=%s speed=%d ndevs=%d", *index, made.name, 10000 * made.count, made.count);
  return OK;
}

#define IDENTITY char *name, *pci_path; uint64_t guid; int pointers, global_registration
#define PORT int speed, port; float latency; int max_comms, max_recvs, offload, offload_version
#define FUSION(most) int count, members[most]; size_t max_p2p_bytes, max_collective_bytes
typedef struct { IDENTITY; PORT; } properties_v8;
typedef struct { IDENTITY; int force_flush; PORT; FUSION(4); } properties_v9;
typedef struct { IDENTITY; int force_flush; PORT; FUSION(4); int max_multi_requests; } properties_v11;
typedef struct { IDENTITY; int force_flush; PORT; FUSION(8); int max_multi_requests; int16_t rail, plane; } properties_v12;

static int pointers(void) {
  const char *gpu = getenv("NETPLUGIN_GPU");
  return HOST_MEMORY | (gpu ? GPU_MEMORY : 0) | (gpu && !strcmp(gpu, "dmabuf") ? DMA_BUF : 0);
}

#define DESCRIBE_V8                                                                                     \
  if (dev < 0 || dev >= device_count || (uintptr_t)(void *volatile){p} % 8) return INVALID_ARGUMENT;                     \
  memset(p, 0, sizeof *p + (bug("long-properties") ? 8 : 0));                                           \
  p->name = devices[dev].name, p->guid = dev, p->pointers = pointers(), p->max_comms = 4096;            \
  p->speed = 10000 * devices[dev].count;                                                                \
  p->max_recvs = bug("no-receives") ? 0 : getenv("NETPLUGIN_MINIMAL") ? 1 : MOST_GROUPED
#define DESCRIBE_V9                                                                                     \
  DESCRIBE_V8;                                                                                          \
  p->force_flush = !!getenv("NETPLUGIN_POSTED_WRITES"), p->max_p2p_bytes = p->max_collective_bytes = 1 << 30; \
  p->count = devices[dev].count, memcpy(p->members, devices[dev].members, sizeof devices->members)

static int describe_v8(int dev, properties_v8 *p) { DESCRIBE_V8; return OK; }
static int describe_v9(int dev, properties_v9 *p) { DESCRIBE_V9; return OK; }
static int describe_v11(int dev, properties_v11 *p) { DESCRIBE_V9, p->max_multi_requests = 1; return OK; }
static int describe_v12(int dev, properties_v12 *p) { DESCRIBE_V9, p->max_multi_requests = 1, p->rail = p->plane = -1; return OK; }

static void fill_tables(void);

static int init_v8(logger log) {
  say = log;
  fill_tables();
  if (bug("bad-format")) WARN("NET/Toy : no path at %s, %s or %s", (char *)'/', (char *)0xdead00000000beef, (char *)NULL);
  INFO("NET/Toy : %d devices, %s, %zu bytes a comm, %.1f%% real", PHYSICAL_DEVICES, "loopback", sizeof(comm), 99.5);
  return OK;
}
static int init_v10(logger log, void *profiler) { return profiler ? init_v8(log) : INVALID_ARGUMENT; }

// The arguments that later versions add are checked, so that a caller's slip shows.
static char context;
static int unset(const int *traffic_class) { return traffic_class && *traffic_class == -1; }
static int init_v11(void **made, uint64_t id, int *config, logger log, void *profiler) {
  *made = &context;
  return id && unset(config) ? init_v10(log, profiler) : INVALID_ARGUMENT;
}
static int finalize(void *given) { return given == &context && !bug("finalize") ? OK : INVALID_ARGUMENT; }
static int listen_v11(void *given, int dev, void *handle, void **listener) { return given == &context ? net_listen(dev, handle, listener) : INVALID_ARGUMENT; }
static int connect_v10(int dev, int *config, void *handle, void **sender, void **device_handle) {
  return unset(config) ? net_connect(dev, handle, sender, device_handle) : INVALID_ARGUMENT;
}
static int connect_v11(void *given, int dev, void *handle, void **sender, void **device_handle) {
  return given == &context ? net_connect(dev, handle, sender, device_handle) : INVALID_ARGUMENT;
}

static int send_v8(void *c, void *data, int bytes, int tag, void *memory, void **r) { return net_send(c, data, bytes, tag, memory, r); }
static int send_v10(void *c, void *data, size_t bytes, int tag, void *memory, void *profile, void **r) { return net_send(c, data, bytes, tag, memory, r); }
static int receive_v8(void *c, int count, void **data, int *narrow, int *tags, void **memory, void **r) {
  size_t sizes[MOST_GROUPED];
  for (int i = 0; i < count && i < MOST_GROUPED; i++) sizes[i] = narrow[i];
  return net_receive(c, count, data, sizes, tags, memory, r);
}
static int receive_v10(void *c, int count, void **data, size_t *sizes, int *tags, void **memory, void **profiles, void **r) {
  return net_receive(c, count, data, sizes, tags, memory, r);
}

#define TABLE(init, describe, listen, connect, send, receive)                                                    \
  "Toy", init, count_devices, describe, listen, connect, net_accept, net_register, net_register_dma_buf, net_deregister, \
  send, receive, net_flush, net_test, net_close, net_close, net_close_listener, NULL, NULL

void *ncclNetPlugin_v8[] = {TABLE(init_v8, describe_v8, net_listen, net_connect, send_v8, receive_v8)};
void *ncclNetPlugin_v9[] = {TABLE(init_v8, describe_v9, net_listen, net_connect, net_send, net_receive), fuse};
void *ncclNetPlugin_v10[] = {TABLE(init_v10, describe_v9, net_listen, connect_v10, send_v10, receive_v10), fuse};
void *ncclNetPlugin_v11[] = {TABLE(init_v11, describe_v11, listen_v11, connect_v11, send_v10, receive_v10), fuse, finalize, NULL};
void *ncclNetPlugin_v12[] = {TABLE(init_v11, describe_v12, listen_v11, connect_v11, send_v10, receive_v10), fuse, finalize, NULL};

#define SLOTS(version) {ncclNetPlugin_v##version, sizeof ncclNetPlugin_v##version}
static struct { void **slots; size_t bytes; void *saved[32]; } tables[] = {SLOTS(8), SLOTS(9), SLOTS(10), SLOTS(11), SLOTS(12)};
enum { TABLES = sizeof tables / sizeof *tables, DEVICES_SLOT = 2 };

__attribute__((constructor)) static void empty_tables(void) {
  for (int i = 0; i < TABLES; i++) {
    if (bug("null-function")) tables[i].slots[DEVICES_SLOT] = NULL;
    memcpy(tables[i].saved, tables[i].slots, tables[i].bytes);
    if (!getenv("NETPLUGIN_LATE")) continue;
    tables[i].slots[0] = "Toy before init";
    memset(tables[i].slots + DEVICES_SLOT, 0, tables[i].bytes - DEVICES_SLOT * sizeof(void *));
  }
}

static void fill_tables(void) {
  for (int i = 0; i < TABLES; i++) {
    if (getenv("NETPLUGIN_LATE")) memcpy(tables[i].slots, tables[i].saved, tables[i].bytes);
    if (getenv("NETPLUGIN_NAME")) tables[i].slots[0] = getenv("NETPLUGIN_NAME");
  }
}
