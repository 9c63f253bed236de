// A stand-in for libibverbs whose devices a and b are joined inside the process. Every request completes at once.
// It is compiled against the real header, so it also holds muster's structures to their true layout.
//
// STANDIN_VERBS is read when a queue pair is made: "flip" changes a bit of each
// message, "drop" moves no payload, "error" fails them, and "silent" lets nothing at all complete.
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { RING = 1 << 15, KEY = 77, MOST_PAIRS = 4096 };

typedef struct {
  struct ibv_cq cq;
  atomic_flag lock;
  unsigned head, tail;
  struct ibv_wc entries[RING];
} queue;

typedef struct {
  struct ibv_qp qp;
  struct ibv_qp_cap capacity;
  unsigned peer;
  int flip, drop, error, silent;
  _Atomic unsigned posted, taken;
  struct { uint64_t id; struct ibv_sge segment; } receives[1024];
} pair;

static struct ibv_device devices[] = {{.name = "a"}, {.name = "b"}};
static pair *pairs[MOST_PAIRS];
static _Atomic unsigned pair_count;

// The test reads the attributes of the last connection from here.
int last_route[8];

static void complete(struct ibv_cq *cq, struct ibv_wc entry) {
  queue *q = (queue *)cq;
  while (atomic_flag_test_and_set(&q->lock)) {}
  if ((int)(q->tail - q->head) >= cq->cqe) abort();
  q->entries[q->tail++ % RING] = entry;
  atomic_flag_clear(&q->lock);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *out) {
  queue *q = (queue *)cq;
  int count = 0;
  while (atomic_flag_test_and_set(&q->lock)) {}
  while (count < room && q->head != q->tail) out[count++] = q->entries[q->head++ % RING];
  atomic_flag_clear(&q->lock);
  return count;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
  pair *p = (pair *)qp;
  for (; request != NULL; request = request->next) {
    if (p->posted - p->taken == p->capacity.max_recv_wr || request->sg_list->lkey != KEY) return *refused = request, ENOMEM;
    p->receives[p->posted % 1024].id = request->wr_id;
    p->receives[p->posted % 1024].segment = *request->sg_list;
    p->posted++;
  }
  return 0;
}

static void carry(pair *p, struct ibv_send_wr *request) {
  pair *peer = pairs[p->peer];
  uint32_t bytes = request->num_sge ? request->sg_list->length : 0;
  char *from = bytes ? (char *)request->sg_list->addr : NULL, *to = (char *)request->wr.rdma.remote_addr;
  int sends = request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM;
  int takes_receive = sends || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  if (!sends && request->wr.rdma.rkey != KEY) abort();
  while (takes_receive && peer->taken == peer->posted) usleep(10);
  if (sends) to = (char *)peer->receives[peer->taken % 1024].segment.addr;
  if (request->opcode == IBV_WR_RDMA_READ) {
    char *local = from;
    from = to, to = local;
  }
  if (bytes && !p->drop) memcpy(to, from, bytes);
  if (bytes && p->flip) to[bytes - 1] ^= 4;
  if (takes_receive) {
    uint64_t id = peer->receives[peer->taken % 1024].id;
    peer->taken++;
    complete(peer->qp.recv_cq, (struct ibv_wc){.wr_id = id, .byte_len = bytes, .imm_data = request->imm_data});
  }
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  pair *p = (pair *)qp;
  if (qp->state != IBV_QPS_RTS) return *refused = request, EINVAL;
  for (; request != NULL && !p->silent; request = request->next) {
    if (p->error && request->num_sge) {
      complete(qp->send_cq, (struct ibv_wc){.wr_id = request->wr_id, .status = IBV_WC_RETRY_EXC_ERR, .vendor_err = 0x81});
      continue;
    }
    carry(p, request);
    if (request->send_flags & IBV_SEND_SIGNALED) complete(qp->send_cq, (struct ibv_wc){.wr_id = request->wr_id});
  }
  return 0;
}

struct ibv_device **ibv_get_device_list(int *count) {
  static struct ibv_device *list[] = {&devices[0], &devices[1], NULL};
  *count = 2;
  return list;
}
void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
const char *ibv_wc_status_str(enum ibv_wc_status status) { return status == IBV_WC_RETRY_EXC_ERR ? "retries exceeded" : "?"; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  struct ibv_context *context = calloc(1, sizeof *context);
  context->device = device;
  context->ops.poll_cq = poll_cq;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  return context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *out) {
  *out = (struct ibv_device_attr){.max_qp_rd_atom = 32, .max_qp_init_rd_atom = 16};
  return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out) {
  int is_b = context->device == &devices[1];
  *(struct ibv_port_attr *)out = (struct ibv_port_attr){.state = IBV_PORT_ACTIVE, .active_mtu = is_b ? IBV_MTU_2048 : IBV_MTU_4096, .lid = 100 + is_b};
  return port == 1 ? 0 : EINVAL;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return calloc(1, sizeof(struct ibv_pd)); }

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t bytes, int access) {
  static struct ibv_mr region = {.lkey = KEY, .rkey = KEY};
  return access == (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ) ? &region : NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t bytes, uint64_t iova, int fd, int access) {
  if (offset != 64 || bytes != 4096 || iova != 1 << 20 || fcntl(fd, F_GETFD) < 0) return errno = EBADF, NULL;
  return ibv_reg_mr(domain, NULL, bytes, access ^ IBV_ACCESS_RELAXED_ORDERING);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *tag, struct ibv_comp_channel *channel, int vector) {
  queue *q = calloc(1, sizeof *q);
  q->cq.cqe = entries;
  return &q->cq;
}

// Nothing is freed, since the other end may still be posting.
int ibv_destroy_cq(struct ibv_cq *cq) { return 0; }
int ibv_destroy_qp(struct ibv_qp *qp) { return 0; }

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes) {
  if (attributes->qp_type != IBV_QPT_RC || attributes->sq_sig_all || attributes->cap.max_send_sge != 1) return errno = EINVAL, NULL;
  const char *mode = getenv("STANDIN_VERBS") ?: "";
  pair *p = calloc(1, sizeof *p);
  p->qp = (struct ibv_qp){.send_cq = attributes->send_cq, .recv_cq = attributes->recv_cq, .qp_num = ++pair_count % MOST_PAIRS};
  p->capacity = attributes->cap;
  p->flip = !strcmp(mode, "flip"), p->drop = !strcmp(mode, "drop");
  p->error = !strcmp(mode, "error"), p->silent = !strcmp(mode, "silent");
  pairs[p->qp.qp_num] = p;
  return &p->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *a, int mask) {
  if (a->qp_state != qp->state + 1 || !(mask & IBV_QP_STATE)) return EINVAL;
  if (a->qp_state == IBV_QPS_INIT) last_route[7] = a->pkey_index;
  if (a->qp_state == IBV_QPS_RTR) {
    struct ibv_ah_attr *path = &a->ah_attr;
    int route[] = {path->dlid, path->sl, path->is_global, path->grh.sgid_index, path->grh.traffic_class, path->grh.dgid.raw[15], a->path_mtu};
    memcpy(last_route, route, sizeof route);
    ((pair *)qp)->peer = a->dest_qp_num;
    if (path->port_num != 1 || a->max_dest_rd_atomic != 16 || a->min_rnr_timer != 12) return EINVAL;
  }
  if (a->qp_state == IBV_QPS_RTS && (a->timeout != 14 || a->retry_cnt != 7 || a->rnr_retry != 7 || a->max_rd_atomic != 16)) return EINVAL;
  qp->state = a->qp_state;
  return 0;
}
