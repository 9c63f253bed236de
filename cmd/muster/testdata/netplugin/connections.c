// A connection is sockets that each open with their index and their count.
#include "netplugin.h"
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>

// The sender keeps its unfinished comm in the handle, as the library's own transports do.
typedef struct { struct sockaddr_in address; int nics; comm *dialling; } handle;
typedef struct { int socket, nics, accepted, unnamed; comm *made; } listener;
typedef struct { int index, count; } greeting;

static int readable(int socket, int milliseconds) { return poll(&(struct pollfd){socket, POLLIN, 0}, 1, milliseconds) > 0; }

int net_listen(int dev, void *opaque, void **out) {
  handle *h = opaque;
  listener *l = *out = calloc(1, sizeof *l);
  socklen_t length = sizeof h->address;
  *h = (handle){{.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}, devices[dev].count};
  if (bug("long-handle")) ((char *)opaque)[128] = 0;
  *l = (listener){socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), h->nics, .unnamed = -1, .made = calloc(1, sizeof(comm))};
  return bind(l->socket, &h->address, length) || listen(l->socket, MOST_SOCKETS) || getsockname(l->socket, &h->address, &length) ? SYSTEM_ERROR : OK;
}

int net_connect(int dev, void *opaque, void **out, void **device_handle) {
  handle *h = opaque;
  comm *c = h->dialling;
  *out = NULL;
  if (!c) {
    const char *request = getenv("NCCL_IB_QPS_PER_CONNECTION");
    int each = request ? atoi(request) : 1;
    c = h->dialling = calloc(1, sizeof *c);
    c->nics = devices[dev].count > h->nics ? devices[dev].count : h->nics;
    c->count = each * c->nics > MOST_SOCKETS ? MOST_SOCKETS : each * c->nics;
    c->ledger = new_ledger(c->count);
    INFO("NET/Toy: %s Max Nqps=%d, localNqps=%d, remoteNqps=%d", __func__, c->count, each * devices[dev].count, each * h->nics);
    // On loopback the kernel answers at once, whether or not the peer accepts.
    for (int i = 0; i < c->count; i++) {
      int s = c->sockets[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
      setsockopt(s, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
      if (connect(s, &h->address, sizeof h->address) || send(s, &(greeting){i, c->count}, sizeof(greeting), MSG_NOSIGNAL) < 0) return SYSTEM_ERROR;
    }
  }
  while (!readable(c->sockets[0], 0))
    if (!bug("blocking-connect")) return OK;
  *out = c;
  return recv(c->sockets[0], &(char){0}, 1, 0) == 1 ? OK : REMOTE_ERROR;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static comm *receivers[2];

// note keeps the first two receivers that are open.
static void note(comm *from, comm *to) {
  pthread_mutex_lock(&lock);
  if (receivers[0] == from) receivers[0] = to;
  else if (receivers[1] == from) receivers[1] = to;
  pthread_mutex_unlock(&lock);
}

comm *wires_of(comm *c) {
  if (!bug("crossed-connections") || !receivers[0] || !receivers[1]) return c;
  return c == receivers[0] ? receivers[1] : c == receivers[1] ? receivers[0] : c;
}

int net_accept(void *opaque, void **out, void **device_handle) {
  listener *l = opaque;
  comm *c = l->made;
  *out = NULL;
  while (!c->count || l->accepted < c->count) {
    greeting g;
    if (!readable(l->unnamed < 0 ? l->socket : l->unnamed, bug("blocking-accept") ? -1 : 0)) return OK;
    if (l->unnamed < 0) {
      l->unnamed = accept4(l->socket, NULL, NULL, SOCK_CLOEXEC);
      continue;
    }
    if (recv(l->unnamed, &g, sizeof g, MSG_WAITALL) != sizeof g || (unsigned)g.index >= MOST_SOCKETS) return REMOTE_ERROR;
    c->sockets[g.index] = l->unnamed, c->count = g.count, c->nics = l->nics;
    l->unnamed = -1, l->accepted++;
  }
  note(NULL, c);
  *out = c, l->made = NULL;
  return send(c->sockets[0], "", 1, MSG_NOSIGNAL) == 1 ? OK : REMOTE_ERROR;
}

int net_close(void *opaque) {
  comm *c = opaque;
  int left = c->registered;
  note(c, NULL);
  for (int i = 0; i < c->count; i++) close(c->sockets[i]);
  free(c);
  if (left) WARN("NET/Toy : closing a comm with %d registrations", left);
  return left ? INVALID_USAGE : OK;
}

int net_close_listener(void *opaque) {
  listener *l = opaque;
  close(l->socket);
  free(l->made);
  free(l);
  return OK;
}
