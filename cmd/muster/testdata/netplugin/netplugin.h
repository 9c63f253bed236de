// A net plugin for RCCL and NCCL over loopback TCP, for tests only. It has two
// devices, stripes each message over a connection's sockets as the RDMA transports
// do over queue pairs, and exports versions 8 to 12. Its switches are variables:
//
//   NETPLUGIN_BUG            plants the bug of that name; see the calls of bug()
//   NETPLUGIN_GPU            takes GPU memory; "dmabuf" only as a dma-buf
//   NETPLUGIN_POSTED_WRITES  hides received host memory too until it is flushed
//   NETPLUGIN_MINIMAL        has one device, no grouped receives and no flush
//   NETPLUGIN_LATE           exports only a name and init, and fills in the tables there
//   NETPLUGIN_NAME           takes this name in init
//   NETPLUGIN_TRACE          logs the size of every send
//   NETPLUGIN_STATE          lays the scheduler's state out in another way; see ledger.c
//   NETPLUGIN_FIXED_TIMER    ignores the variable that slows the scheduler's timer
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)

enum { OK, SYSTEM_ERROR = 2, INTERNAL_ERROR, INVALID_ARGUMENT, INVALID_USAGE, REMOTE_ERROR };
enum { HOST_MEMORY = 1, GPU_MEMORY = 2, DMA_BUF = 4 };
enum { PHYSICAL_DEVICES = 2, MOST_SOCKETS = 16, MOST_GROUPED = 4, MOST_REQUESTS = 32 };

typedef void (*logger)(int level, unsigned long subsystem, const char *file, int line, const char *format, ...);
extern logger say;
#define WARN(...) say(2, ~0ul, __FILE__, __LINE__, __VA_ARGS__)
#define INFO(...) say(3, 16, __FILE__, __LINE__, __VA_ARGS__)

int bug(const char *name);

typedef struct { char name[32]; int count, members[PHYSICAL_DEVICES]; } device;
extern device devices[];

typedef struct { char *start; size_t bytes; int type; } registration;
// A part is one message. With a bounce buffer, the sockets use that instead of data.
typedef struct { char *data, *bounce; size_t room, bytes; int tag, type, arrived; } part;
typedef struct comm comm;
typedef struct ledger ledger;
typedef struct request {
  enum { SEND = 1, RECEIVE, FLUSH } kind;
  comm *comm;
  int busy, done, polls, count, finished;
  part parts[MOST_GROUPED];
  struct request *next;
} request;

struct comm {
  int nics, count, sockets[MOST_SOCKETS], registered;
  ledger *ledger;
  // The queue of sends or receives, and how far the message at its head has got.
  request *head, *tail;
  struct { uint64_t bytes; int64_t tag; } header;
  size_t header_moved, moved[MOST_SOCKETS];
  part *current;
  // Messages that have come, but that only a flush makes visible.
  part hidden[2 * MOST_REQUESTS * MOST_GROUPED];
  int hidden_count;
  request pool[MOST_REQUESTS * MOST_GROUPED], flushes[MOST_REQUESTS];
};

int net_listen(int dev, void *handle, void **listener);
int net_connect(int dev, void *handle, void **sender, void **device_handle);
int net_accept(void *listener, void **receiver, void **device_handle);
int net_close(void *comm);
int net_close_listener(void *listener);
// wires_of is the comm whose sockets a receiver reads.
comm *wires_of(comm *receiver);

// A sender has a ledger, which is told of each send.
ledger *new_ledger(int queue_pairs);
void book_send(ledger *, size_t bytes);

int net_register(void *comm, void *data, size_t bytes, int type, void **memory);
int net_register_dma_buf(void *comm, void *data, size_t bytes, int type, uint64_t offset, int fd, void **memory);
int net_deregister(void *comm, void *memory);
int net_send(void *comm, void *data, size_t bytes, int tag, void *memory, void **request);
int net_receive(void *comm, int count, void **data, size_t *sizes, int *tags, void **memory, void **request);
int net_flush(void *comm, int count, void **data, int *sizes, void **memory, void **request);
int net_test(void *request, int *done, int *sizes);

#pragma GCC visibility pop
