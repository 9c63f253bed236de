#include "standin.h"
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

size_t width(int type);
void fold(char *out, const char *inputs, size_t count, int type, int op, int ranks);

enum { MOST_RANKS = 32, REMOTE_ERROR = 6 };
typedef struct { char internal[128]; } ncclUniqueId;
typedef struct { int rank, ranks, socket[MOST_RANKS]; } communicator;
static communicator world, half_world;
static _Atomic int failure;
int barriers;
static int encrypted, grouping, registered;

// An operation moves data between all ranks at once, and may then reduce what came in.
typedef struct { char *data; size_t bytes; } span;
typedef struct {
  communicator *comm;
  span out[MOST_RANKS], in[MOST_RANKS];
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

static void run_operation(void *argument) {
  operation *o = argument;
  size_t bytes = o->count * width(o->type);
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
  free(inputs);
  if (getenv("STANDIN_DELAY_MS")) usleep(1000 * atoi(getenv("STANDIN_DELAY_MS")));
}

static int submit(void *comm, void *stream) {
  static int calls_since_barrier;
  if (comm != &world && comm != &half_world) return 4;
  next.comm = comm;
  check_stream(stream);
  if (grouping) return 0;
  const char *action = "";
  if (comm == &world && next.result && next.type == 1 && next.count == (size_t)world.ranks) barriers++, calls_since_barrier = 0;
  else if (barriers == 0) action = fault("warmup");
  else if (++calls_since_barrier == 1 && barriers == FAULTY_BARRIER) action = fault("timed");
  else if (barriers == FAULTY_BARRIER + 1 && calls_since_barrier > atoi(setting("STANDIN_ITERATIONS", "2"))) action = fault("in-place");
  next.corrupt = !strcmp(action, "corrupt"), next.drop = !strcmp(action, "drop"), next.hang = !strcmp(action, "gpu-hang");
  if (!strcmp(action, "error")) return 3;
  enqueue(run_operation, &next, sizeof next);
  memset(&next, 0, sizeof next);
  return 0;
}

int ncclGetVersion(int *code) { *code = atoi(setting("STANDIN_VERSION", "22105")); return 0; }
const char *ncclGetErrorString(int result) { return result == REMOTE_ERROR ? "remote process exited" : "stand-in error"; }
int ncclGetUniqueId(ncclUniqueId *id) {
  memset(id, 'x', sizeof *id);
  snprintf(id->internal, 64, "muster-standin-%d-%ld", getpid(), (long)time(NULL));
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
  world.rank = rank, world.ranks = ranks;
  int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct sockaddr_un a = address(&id, rank);
  if (bind(listener, (struct sockaddr *)&a, sizeof a) || listen(listener, ranks)) return 2;
  for (int r = 0; r < rank; r++) {
    world.socket[r] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), a = address(&id, r);
    while (connect(world.socket[r], (struct sockaddr *)&a, sizeof a)) usleep(2000);
    if (send(world.socket[r], &rank, sizeof rank, MSG_NOSIGNAL) < 0) return REMOTE_ERROR;
  }
  for (int r = rank + 1, peer; r < ranks; r++) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (recv(fd, &peer, sizeof peer, MSG_WAITALL) != sizeof peer) return REMOTE_ERROR;
    world.socket[peer] = fd;
  }
  if (!strcmp(setting("NCCL_DEBUG", ""), "INFO")) printf("node:1:1 [0] NCCL INFO Using network %s\n", setting("STANDIN_NETWORK", "Socket"));
  if (getenv("STANDIN_CHATTY")) printf("stand-in: process %d, %s, says %s\n", getpid(), encrypted ? "encrypted" : "plaintext", getenv("STANDIN_CHATTY"));
  *comm = &world;
  return 0;
}
int ncclCommDestroy(void *comm) { return !comm || registered || graphs || !strcmp(fault("teardown"), "error") ? 3 : 0; }
int ncclCommGetAsyncError(void *comm, int *state) { *state = failure; return comm ? 0 : 4; }

int ncclGroupStart(void) { grouping = 1; return 0; }
static void *group_stream;
int ncclGroupEnd(void) { grouping = 0; return next.comm ? submit(next.comm, group_stream) : 0; }
int ncclSend(char *data, size_t count, int type, int peer, void *comm, void *stream) {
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

int ncclMemAlloc(void **p, size_t bytes) { return posix_memalign(p, 256, bytes) ? 1 : 0; }
int ncclMemFree(void *p) { free(p); return registered ? 5 : 0; }
int ncclCommRegister(void *comm, void *p, size_t bytes, void **handle) {
  printf("stand-in: registered %zu bytes\n", bytes);
  *handle = &registered;
  return registered++ || !comm || !p ? 4 : 0;
}
int ncclCommDeregister(void *comm, void *handle) { return --registered || !comm || handle != &registered ? 4 : 0; }

typedef struct { size_t size; unsigned magic, version; int mode; const char *key; } encryption;
int ncclSetEncryption(const encryption *config) {
  if (config->size != 32 || config->magic != 0xcafebeef || config->mode != 1 || strlen(config->key) < 32) return 4;
  if (world.ranks || getenv("NCCL_TESTS_TLS_PSK")) return 5;
  printf("stand-in: a careless library logs the key %s\n", config->key);
  encrypted = 1;
  return 0;
}
#endif
