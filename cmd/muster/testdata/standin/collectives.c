#include "standin.h"
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

size_t width(int type);
void fold(char *out, const char *inputs, size_t count, int type, int op, int ranks);

enum { MOST_RANKS = 32, REMOTE_ERROR = 6 };
typedef struct { char internal[128]; } ncclUniqueId;
typedef struct { char *data; size_t bytes; } span;
// received is the last message, should it be needed for a fault.
typedef struct { int rank, ranks, socket[MOST_RANKS], connected; span received; } communicator;
static communicator communicators[1 + 64];
static int made;
#define half_world communicators[0]
#define world communicators[1]
static _Atomic int failure;
int barriers = -1;
static int encrypted, registered;
static _Atomic int grouping;

// An operation moves data between all ranks at once, and may then reduce what came in.
typedef struct {
  communicator *comm;
  span out[MOST_RANKS], in[MOST_RANKS];
  char *send; // of an all_reduce
  char *result; // of a reduction, on the ranks that get one
  size_t count;
  int type, op, corrupt, drop, hang;
} operation;
static operation next;

static void exchange(operation *o) {
  for (int busy = 1; busy && !failure;) {
    struct pollfd polls[MOST_RANKS];
    busy = 0;
    for (int r = 0; r < o->comm->ranks; r++) {
      span *out = &o->out[r], *in = &o->in[r];
      if (r == o->comm->rank) continue;
      ssize_t sent = out->bytes ? send(o->comm->socket[r], out->data, out->bytes, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
      if (sent > 0) out->data += sent, out->bytes -= sent;
      if (sent < 0 && errno != EAGAIN) failure = REMOTE_ERROR;
      ssize_t got = in->bytes ? recv(o->comm->socket[r], in->data, in->bytes, MSG_DONTWAIT) : 0;
      if (got > 0) in->data += got, in->bytes -= got;
      else if (in->bytes && (got == 0 || errno != EAGAIN)) failure = REMOTE_ERROR;
      if (out->bytes || in->bytes) polls[busy++] = (struct pollfd){o->comm->socket[r], (out->bytes ? POLLOUT : 0) | (in->bytes ? POLLIN : 0), 0};
    }
    if (busy && !failure) poll(polls, busy, -1);
  }
}

// replay delivers an earlier message of the same size: with "stale" this communicator's, and else that of the one before.
static void replay(communicator *comm, span message) {
  span earlier = (strcmp(getenv("STANDIN_REPLAY"), "stale") ? comm - 1 : comm)->received;
  comm->received = (span){memcpy(malloc(message.bytes), message.data, message.bytes), message.bytes};
  if (earlier.bytes == message.bytes && message.bytes > 1) memcpy(message.data, earlier.data, message.bytes);
}

static void run_operation(void *argument) {
  operation *o = argument;
  size_t bytes = o->count * width(o->type);
  span message = o->in[(o->comm->rank + o->comm->ranks - 1) % o->comm->ranks];
  char *inputs = o->result ? malloc(bytes * o->comm->ranks + 1) : NULL, *output = o->result;
  for (int r = 0; r < o->comm->ranks; r++) {
    if (inputs) o->in[r] = (span){inputs + r * bytes, bytes};
    else if (!output && o->in[r].bytes) output = o->in[r].data;
  }
  if (o->in[o->comm->rank].bytes != o->out[o->comm->rank].bytes) abort();
  memmove(o->in[o->comm->rank].data, o->out[o->comm->rank].data, o->in[o->comm->rank].bytes);
  if (!o->hang) exchange(o);
  while (o->hang || failure) pause(); // a real kernel spins on, too
  if (inputs && !o->drop) fold(o->result, inputs, o->count, o->type, o->op, o->comm->ranks);
  if (o->corrupt) output[41] ^= 1;
  if (getenv("STANDIN_REPLAY")) replay(o->comm, message);
  free(inputs);
  leak();
  if (getenv("STANDIN_DELAY_MS")) usleep(1000 * atoi(getenv("STANDIN_DELAY_MS")));
  if (atoi(setting("STANDIN_SLOW_GPU", "-1")) == gpu_in_use) usleep(3000 * atoi(setting("STANDIN_DELAY_MS", "0")));
}

// As the real libraries do, this reads the log's variables once.
static char log_level[16], log_subsystems[128];
static int logs(const char *subsystem) {
  if (!*log_level) {
    snprintf(log_level, sizeof log_level, "%s", setting("NCCL_DEBUG", "NONE"));
    snprintf(log_subsystems, sizeof log_subsystems, "%s", setting("NCCL_DEBUG_SUBSYS", "INIT"));
  }
  return !strcmp(log_level, "INFO") && strstr(log_subsystems, subsystem);
}

static int submit(void *comm, void *stream) {
  static int calls, calls_since_barrier;
  if ((communicator *)comm < communicators || (communicator *)comm > communicators + made) return 4;
  next.comm = comm;
  check_stream(stream);
  if (grouping) return 0;
  const char *action = "";
  if (next.result == scratch) barriers++, calls_since_barrier = 0;
  else if (barriers <= 0) action = fault("warmup");
  else if (++calls_since_barrier == atoi(setting("STANDIN_CALL", "1")) && barriers == FAULTY_BARRIER) action = fault("timed");
  else if (calls_since_barrier == 1 && barriers == FAULTY_BARRIER + 1) action = fault("in-place");
  if (!calls++) usleep(1000 * atoi(setting("STANDIN_CONNECT_MS", "0")));
  // Some releases of RCCL write such a line in every call.
  if (barriers > 0 && logs("INIT")) printf("stand-in: logging after the warm-up\n");
  if (next.result && next.result != scratch && getenv("STANDIN_IDLE_IN_PLACE") && next.result == next.send) {
    memset(&next, 0, sizeof next);
    return 0;
  }
  next.corrupt = !strcmp(action, "corrupt"), next.drop = !strcmp(action, "drop"), next.hang = !strcmp(action, "gpu-hang");
  if (!strcmp(action, "error")) return 3;
  enqueue(run_operation, &next, sizeof next);
  memset(&next, 0, sizeof next);
  return 0;
}

int ncclGetVersion(int *code) { *code = atoi(setting("STANDIN_VERSION", "22105")); return 0; }
const char *ncclGetErrorString(int result) { return result == REMOTE_ERROR ? "remote process exited" : "stand-in error"; }
int ncclGetUniqueId(ncclUniqueId *id) {
  static int serial;
  memset(id, 'x', sizeof *id);
  snprintf(id->internal, 64, "muster-standin-%d-%ld-%d", getpid(), (long)time(NULL), serial++);
  return 0;
}

static struct sockaddr_un address(ncclUniqueId *id, int rank) {
  struct sockaddr_un a = {.sun_family = AF_UNIX};
  snprintf(a.sun_path + 1, sizeof a.sun_path - 1, "%.64s-%d", id->internal, rank);
  return a;
}

int ncclCommInitRank(void **comm, int ranks, ncclUniqueId id, int rank) {
  if (id.internal[127] != 'x' || ranks > MOST_RANKS || rank >= ranks) return 4;
  if (!strcmp(fault("init"), "error")) return 3;
  communicator *c = *comm = &communicators[++made];
  c->rank = rank, c->ranks = ranks;
  int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct sockaddr_un a = address(&id, rank);
  if (bind(listener, (struct sockaddr *)&a, sizeof a) || listen(listener, ranks)) return 2;
  for (int r = 0; r < rank; r++) {
    c->socket[r] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), a = address(&id, r);
    while (connect(c->socket[r], (struct sockaddr *)&a, sizeof a)) usleep(2000);
    if (send(c->socket[r], &rank, sizeof rank, MSG_NOSIGNAL) < 0) return REMOTE_ERROR;
  }
  for (int r = rank + 1, peer; r < ranks; r++) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (recv(fd, &peer, sizeof peer, MSG_WAITALL) != sizeof peer) return REMOTE_ERROR;
    c->socket[peer] = fd;
  }
  if (logs("INIT")) printf("node:1:1 [0] NCCL INFO Using network %s\n", setting("STANDIN_NETWORK", "Socket"));
  if (logs("NET") && getenv("STANDIN_NO_GDR")) printf("node:1:1 [0] NCCL INFO NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'\n");
  if (getenv("NCCL_NET_PLUGIN") && !getenv("STANDIN_IGNORES_PLUGIN")) dlopen(getenv("NCCL_NET_PLUGIN"), RTLD_NOW);
  if (getenv("STANDIN_CHATTY")) printf("stand-in: process %d, %s, says %s\n", getpid(), encrypted ? "encrypted" : "plaintext", getenv("STANDIN_CHATTY"));
  return 0;
}
int ncclCommDestroy(void *comm) { return !comm || registered || graphs || !strcmp(fault("teardown"), "error") ? 3 : 0; }
int ncclCommGetAsyncError(void *comm, int *state) { *state = failure; return comm ? 0 : 4; }

// Two threads must not be at it at once.
int ncclGroupStart(void) { return grouping++ ? 5 : 0; }
static void *group_stream;
int ncclGroupEnd(void) { grouping = 0; return next.comm ? submit(next.comm, group_stream) : 0; }
// The library connects with the first send. STANDIN_CONNECTION_LOG is what it then logs of the network, with ";" between lines.
static void log_connection(int from, int to) {
  if (!logs("NET")) return;
  char *lines = strdup(setting("STANDIN_CONNECTION_LOG", "NET/Socket : Using lo"));
  for (char *line; (line = strsep(&lines, ";"));) printf("node:1:2 [0] NCCL INFO %s\n", line);
  printf("node:1:2 [0] NCCL INFO Channel 00/1 : %d[c000] -> %d[1d000] [send] via %s\n", from, to, setting("STANDIN_VIA", "NET/Toy/2/GDRDMA/Shared"));
}
int ncclSend(char *data, size_t count, int type, int peer, communicator *comm, void *stream) {
  if (!comm->connected++) log_connection(comm->rank, peer);
  if (getenv("STANDIN_SCHEDULER_LOG") && count > 1) {
    FILE *log = fopen(getenv("STANDIN_SCHEDULER_LOG"), "a");
    fprintf(log, "comm %p: num qp's 2 ndevs 2\n", (void *)comm);
    for (int i = 0; i < 2; i++) fprintf(log, "  qp[%02d]: dev[%d]=nic%d (ibDev %d): minW=0.1000 curW=%.4f maxW=0.9000 lat=1.50us\n", i, i, i, i, i ? 0.75 : 0.25);
    fclose(log);
  }
  next.out[peer] = (span){data, count * width(type)}, group_stream = stream;
  return submit(comm, stream);
}
int ncclRecv(char *data, size_t count, int type, int peer, void *comm, void *stream) {
  next.in[peer] = (span){data, count * width(type)}, group_stream = stream;
  return submit(comm, stream);
}

#define EACH_RANK for (int r = 0; r < comm->ranks; r++)
#define BLOCK(buffer, index) (span){(buffer) + (index) * count * width(type), count * width(type)}
#define REDUCE_INTO(buffer) next.result = (buffer), next.count = count, next.type = type, next.op = op

int ncclAllReduce(char *send, char *recv, size_t count, int type, int op, communicator *comm, void *stream) {
  // NCCL's rules: PAT has no all_reduce, and NVLS has no 8-bit types.
  const char *algorithm = setting("NCCL_ALGO", "");
  if (!strcmp(algorithm, "PAT") || (!strcmp(algorithm, "NVLS") && width(type) == 1)) return 5;
  next.send = send;
  EACH_RANK next.out[r] = BLOCK(send, 0);
  REDUCE_INTO(recv);
  return submit(comm, stream);
}
int ncclReduceScatter(char *send, char *recv, size_t count, int type, int op, communicator *comm, void *stream) {
  EACH_RANK next.out[r] = BLOCK(send, r);
  REDUCE_INTO(recv);
  return submit(comm, stream);
}
int ncclReduce(char *send, char *recv, size_t count, int type, int op, int root, communicator *comm, void *stream) {
  next.out[root] = BLOCK(send, 0);
  REDUCE_INTO(comm->rank == root ? recv : NULL);
  return submit(comm, stream);
}
int ncclAllGather(char *send, char *recv, size_t count, int type, communicator *comm, void *stream) {
  EACH_RANK next.out[r] = BLOCK(send, 0), next.in[r] = BLOCK(recv, r);
  return submit(comm, stream);
}
int ncclBroadcast(char *send, char *recv, size_t count, int type, int root, communicator *comm, void *stream) {
  if (comm->rank == root) EACH_RANK next.out[r] = BLOCK(send, 0);
  next.in[root] = BLOCK(recv, 0);
  return submit(comm, stream);
}

#ifndef NVIDIA
void ncclResetDebugInit(void) { *log_level = 0; }

int ncclGather(char *send, char *recv, size_t count, int type, int root, communicator *comm, void *stream) {
  if (comm->rank == root) EACH_RANK next.in[r] = BLOCK(recv, r);
  next.out[root] = BLOCK(send, 0);
  return submit(comm, stream);
}
int ncclScatter(char *send, char *recv, size_t count, int type, int root, communicator *comm, void *stream) {
  if (comm->rank == root) EACH_RANK next.out[r] = BLOCK(send, r);
  next.in[root] = BLOCK(recv, 0);
  return submit(comm, stream);
}
int ncclAllToAll(char *send, char *recv, size_t count, int type, communicator *comm, void *stream) {
  EACH_RANK next.out[r] = BLOCK(send, r), next.in[r] = BLOCK(recv, r);
  return comm->ranks == 1 ? 5 : submit(comm, stream); // some releases hang on one GPU
}
int ncclAllToAllv(char *send, const size_t *send_counts, const size_t *send_at, char *recv, const size_t *recv_counts,
                  const size_t *recv_at, int type, communicator *comm, void *stream) {
  size_t w = width(type);
  EACH_RANK next.out[r] = (span){send + send_at[r] * w, send_counts[r] * w}, next.in[r] = (span){recv + recv_at[r] * w, recv_counts[r] * w};
  return submit(comm, stream);
}

int ncclCommSplit(communicator *comm, int colour, int key, communicator **group, void *config) {
  int colours[MOST_RANKS];
  operation o = {.comm = comm};
  EACH_RANK o.out[r] = (span){(char *)&colour, sizeof colour}, o.in[r] = (span){(char *)&colours[r], sizeof colour};
  run_operation(&o);
  EACH_RANK if (colours[r] == colour) {
    if (r == key) half_world.rank = half_world.ranks;
    half_world.socket[half_world.ranks++] = comm->socket[r];
  }
  *group = &half_world;
  return config || key != comm->rank ? 4 : 0;
}

// Registered memory has its communicator and its size in front of it.
typedef struct { communicator *comm; size_t bytes; } allocation;
static allocation *head_of(void *p) { return (allocation *)((char *)p - 256); }
int ncclMemAlloc(void **p, size_t bytes) {
  if (allocate_device(p, bytes, 256)) return 1;
  if (getenv("STANDIN_CHATTY")) printf("stand-in: ncclMemAlloc of %zu bytes\n", bytes);
  *head_of(*p) = (allocation){NULL, bytes};
  return 0;
}
int ncclMemFree(void *p) { return head_of(p)->comm ? 5 : (free(head_of(p)), 0); }
int ncclCommRegister(communicator *comm, void *p, size_t bytes, allocation **handle) {
  printf("stand-in: registered %zu bytes\n", bytes);
  if (!comm || !p || (*handle = head_of(p))->comm || (*handle)->bytes != bytes) return 4;
  (*handle)->comm = comm, registered++;
  return 0;
}
int ncclCommDeregister(communicator *comm, allocation *handle) { return handle->comm != comm ? 4 : (handle->comm = NULL, registered--, 0); }

typedef struct { size_t size; unsigned magic, version; int mode; const char *key; } encryption;
int ncclSetEncryption(const encryption *config) {
  if (config->size != 32 || config->magic != 0xcafebeef || config->mode != 1 || strlen(config->key) < 32) return 4;
  if (world.ranks || getenv("NCCL_TESTS_TLS_PSK")) return 5;
  printf("stand-in: a careless library logs the key %s\n", config->key);
  encrypted = 1;
  return 0;
}
#endif
