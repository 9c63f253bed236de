// A libibverbs that passes everything on to the real one, but changes one bit of the data that
// one device sends, as a bad memory or PCIe link would before the NIC has made its checksum.
// With REFUSE_GPU_MEMORY, it registers only the first area, which is on the host.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

static void *real(const char *name) { return dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name); }

static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  // The messages of the reachability test are smaller, so it is a timed test that has to notice.
  if (request->num_sge > 0 && request->sg_list->length >= 65536) {
    // Only the first message is changed. It may be sent many times, and must not be flipped back.
    unsigned char *last = (unsigned char *)request->sg_list->addr + request->sg_list->length - 1;
    static unsigned char *flipped;
    if (flipped == NULL || flipped == last) {
      static unsigned char wrong;
      if (flipped == NULL || *last != wrong) wrong = *last ^= 1;
      flipped = last;
    }
  }
  return real_post_send(qp, request, refused);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  struct ibv_context *(*real_open)(struct ibv_device *) = real("ibv_open_device");
  struct ibv_context *context = real_open(device);
  const char *wanted = getenv("FLIP_DEVICE");
  if (context != NULL && wanted != NULL && strcmp(ibv_get_device_name(device), wanted) == 0) {
    real_post_send = context->ops.post_send;
    context->ops.post_send = post_send;
  }
  return context;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *address, size_t bytes, uint64_t iova, unsigned access) {
  static int areas;
  if (getenv("REFUSE_GPU_MEMORY") != NULL && areas++ > 0) {
    errno = EFAULT;
    return NULL;
  }
  __typeof__(ibv_reg_mr_iova2) *real_register = real("ibv_reg_mr_iova2");
  return real_register(domain, address, bytes, iova, access);
}
