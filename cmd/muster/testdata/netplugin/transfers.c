// A message is a header on the first socket, and then a stripe on each.
#include "netplugin.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

static int enrol(comm *c, void *data, size_t bytes, int type, void **memory) {
  static _Thread_local int made;
  if (type != HOST_MEMORY && !getenv("NETPLUGIN_GPU")) return INTERNAL_ERROR;
  if (bug("leaked-registrations") && ++made > 16) {
    WARN("NET/Toy : all %d keys are taken", 16);
    return SYSTEM_ERROR;
  }
  registration *r = *memory = malloc(sizeof *r);
  *r = (registration){data, bytes, type};
  c->registered++;
  return OK;
}

int net_register(void *c, void *data, size_t bytes, int type, void **memory) {
  const char *gpu = getenv("NETPLUGIN_GPU");
  return type == GPU_MEMORY && gpu && !strcmp(gpu, "dmabuf") ? SYSTEM_ERROR : enrol(c, data, bytes, type, memory);
}

int net_register_dma_buf(void *c, void *data, size_t bytes, int type, uint64_t offset, int fd, void **memory) {
  return offset || fcntl(fd, F_GETFD) < 0 ? INVALID_ARGUMENT : enrol(c, data, bytes, type, memory);
}

int net_deregister(void *opaque, void *memory) {
  comm *c = opaque;
  if (c->head) WARN("NET/Toy : deregistering under a live request");
  c->registered--;
  free(memory);
  return OK;
}

static int covers(registration *r, char *data, size_t bytes) {
  if (r && data >= r->start && data + bytes <= r->start + r->bytes) return 1;
  WARN("NET/Toy : %zu bytes at %p are not registered", bytes, data);
  return 0;
}

// copy goes through the real CUDA driver if it is loaded. The stand-in's GPU memory is the heap.
static void copy(void *to, const void *from, size_t bytes, int type) {
  void *driver = type == GPU_MEMORY ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
  int (*transfer)(void *, const void *, size_t) = driver ? dlsym(driver, "cuMemcpy") : NULL;
  if (!transfer) memcpy(to, from, bytes);
  else if (transfer(to, from, bytes) || ((int (*)(void *))dlsym(driver, "cuStreamSynchronize"))(NULL)) abort();
}

static request *take(request *pool, int size) {
  for (int i = 0; i < size; i++)
    if (!pool[i].busy) return &pool[i];
  return NULL;
}

static void enqueue(comm *c, request *r) {
  if (c->head) c->tail->next = r; else c->head = r;
  c->tail = r;
}

int net_send(void *opaque, void *data, size_t bytes, int tag, void *memory, void **out) {
  comm *c = opaque;
  request *r = *out = take(c->pool, MOST_REQUESTS * MOST_GROUPED);
  if (!r) return OK;
  if (bytes && !covers(memory, data, bytes)) return INVALID_ARGUMENT;
  if (getenv("NETPLUGIN_TRACE")) INFO("NET/Toy : sending %zu bytes", bytes);
  book_send(c->ledger, bytes);
  *r = (request){SEND, c, .busy = 1, .count = 1, .parts = {{.data = data, .bytes = bytes, .tag = tag}}};
  if (bytes && ((registration *)memory)->type == GPU_MEMORY) copy(r->parts->bounce = malloc(bytes), data, bytes, GPU_MEMORY);
  if (bug("unaligned") && (uintptr_t)data % 4) r->parts->data -= (uintptr_t)data % 4;
  enqueue(c, r);
  return OK;
}

int net_receive(void *opaque, int count, void **data, size_t *sizes, int *tags, void **memory, void **out) {
  comm *c = opaque;
  request *r = *out = take(c->pool, bug("few-requests") ? 8 : MOST_REQUESTS);
  if (!r) return OK;
  if (count < 1 || count > MOST_GROUPED) return INVALID_ARGUMENT;
  *r = (request){RECEIVE, c, .busy = 1, .count = count};
  for (int i = 0; i < count; i++) {
    if (sizes[i] && !covers(memory[i], data[i], sizes[i])) return INVALID_ARGUMENT;
    r->parts[i] = (part){.data = data[i], .room = sizes[i], .tag = tags[i], .type = sizes[i] ? ((registration *)memory[i])->type : HOST_MEMORY};
  }
  // This one overtakes a receive of its own size that has not begun.
  if (bug("overtaking") && c->head && !c->head->next && count == 1 && c->head->count == 1 && c->head->parts->room == sizes[0] && !c->header_moved) r->next = c->head, c->head = r;
  else enqueue(c, r);
  return OK;
}

// move returns an error, or OK whether or not it has got anywhere.
static int move(int socket, int kind, char *data, size_t bytes, size_t *moved) {
  if (*moved == bytes) return OK;
  ssize_t n = kind == SEND ? send(socket, data + *moved, bytes - *moved, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(socket, data + *moved, bytes - *moved, MSG_DONTWAIT);
  if (n > 0) *moved += n;
  return n > 0 || (n < 0 && (errno == EAGAIN || errno == EINTR)) ? OK : REMOTE_ERROR;
}

// match finds the buffer for the header that has come.
static part *match(comm *c, request *r) {
  for (part *p = r->parts; p < r->parts + r->count; p++) {
    if (p->arrived || (p->tag != c->header.tag && !bug("ignored-tags")) || c->header.bytes > p->room) continue;
    p->arrived = 1, p->bytes = c->header.bytes;
    if (p->bytes && (p->type == GPU_MEMORY || getenv("NETPLUGIN_POSTED_WRITES"))) p->bounce = calloc(1, p->bytes);
    return p;
  }
  WARN("NET/Toy : no buffer for %lu bytes with tag %ld", c->header.bytes, c->header.tag);
  return NULL;
}

static int move_stripes(comm *c, comm *wires, int kind, int *whole) {
  part *p = c->current;
  size_t bytes = p->bytes, stripe = ((bytes + c->count - 1) / c->count + 127) / 128 * 128;
  if (bug("split-threshold") && bytes == 65536u * c->count - 1) bytes--;
  if (bug("stripe-boundary") && bytes % 128 == 1 && bytes > 128 && bytes < 4096) bytes--;
  *whole = 1;
  for (int i = 0; i < c->count && i * stripe < bytes; i++) {
    size_t at = i * stripe, length = bytes - at < stripe ? bytes - at : stripe;
    if (bug("dropped-stripe") && i % c->nics == 1) continue;
    int error = move(wires->sockets[i], kind, (p->bounce ? p->bounce : p->data) + at, length, &c->moved[i]);
    if (error) return error;
    *whole &= c->moved[i] == length;
  }
  return OK;
}

static int progress(comm *c) {
  for (request *r; (r = c->head);) {
    comm *wires = r->kind == SEND ? c : wires_of(c);
    if (r->kind == SEND) c->header.bytes = r->parts->bytes, c->header.tag = r->parts->tag;
    int whole, error = move(wires->sockets[0], r->kind, (char *)&c->header, sizeof c->header, &c->header_moved);
    if (error || c->header_moved < sizeof c->header) return error;
    if (!c->current && !(c->current = r->kind == SEND ? r->parts : match(c, r))) return INVALID_USAGE;
    if ((error = move_stripes(c, wires, r->kind, &whole)) || !whole) return error;

    part *p = c->current;
    if (r->kind == SEND) free(p->bounce);
    else if (p->bounce) c->hidden[c->hidden_count++] = *p;
    else if (bug("overrun") && !p->bytes) p->data[p->room] = 1;
    c->current = NULL, c->header_moved = 0, memset(c->moved, 0, sizeof c->moved);
    if (++r->finished == r->count) r->done = 1, c->head = r->next;
  }
  return OK;
}

int net_flush(void *opaque, int count, void **data, int *sizes, void **memory, void **out) {
  comm *c = opaque;
  if (getenv("NETPLUGIN_MINIMAL")) return INTERNAL_ERROR;
  int bytes = 0;
  for (int i = 0; i < count; i++) bytes |= sizes[i];
  request *r = *out = take(c->flushes, MOST_REQUESTS);
  if (!r) return INTERNAL_ERROR;
  if (!bytes) {
    if (bug("uninitialised-empty-flush")) memset(r, 0x5a, sizeof *r); // as a pool's memory may be
    else *out = NULL;
    return bug("refused-empty-flush") ? INVALID_ARGUMENT : OK;
  }
  *r = (request){FLUSH, c, .busy = 1, .done = bug("reused-request") && r->done};
  return OK;
}

// A flush takes a few polls, like a read that has to cross PCIe.
static void progress_flush(request *r) {
  comm *c = r->comm;
  if (r->done || ++r->polls < 3) return;
  for (part *p = c->hidden; p < c->hidden + c->hidden_count; p++) copy(p->data, p->bounce, p->bytes, p->type), free(p->bounce);
  c->hidden_count = 0, r->done = 1;
}

int net_test(void *opaque, int *done, int *sizes) {
  request *r = opaque;
  *done = 0;
  if (!r->busy) return INTERNAL_ERROR;
  if (r->kind == FLUSH) progress_flush(r);
  else {
    int error = progress(r->comm);
    if (error && !r->done) return error;
  }
  if (r->kind == RECEIVE && r->parts->room == 0 && bug("lost-completion")) return OK;
  for (int i = 0; r->done && sizes && i < r->count; i++) {
    sizes[i] = r->kind == RECEIVE && bug("wrong-size") ? r->parts[i].room : r->parts[i].bytes;
    if (r->kind == SEND && bug("wrong-send-size")) sizes[i] = 0;
  }
  *done = r->done, r->busy = !r->done || (r->kind == FLUSH && bug("leaked-flushes"));
  return OK;
}
