// A token ledger that behaves as docs/reference/builtin-transports.md says of IB-CAST's, with the same inspection API and variables.
// It only keeps the books: whatever it says, every message is striped over all sockets.
#include "netplugin.h"
#include <stdbool.h>
#include <time.h>

enum { TABLE_LENGTH = 128, TIMER_TOKENS = 100 };
typedef struct { int total, counts[TABLE_LENGTH]; } table;
typedef struct { bool enabled, round_robin, splits; } flags;

struct ledger {
  int queue_pairs, cursor;
  table initial, active;
  flags flags;
  uint32_t split_min;
  bool loaded, armed;
  long interval_us, next_update_us;
  // previous is the ledger that was made before this one. None is ever freed.
  ledger *previous;
};

static long variable(const char *name, long otherwise) {
  const char *value = getenv(name);
  return value ? atol(value) : otherwise;
}

static long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

ledger *new_ledger(int queue_pairs) {
  static ledger shared, *latest;
  ledger *l = bug("ledger-shared") ? &shared : calloc(1, sizeof *l);
  l->queue_pairs = queue_pairs;
  l->previous = __atomic_exchange_n(&latest, l, __ATOMIC_SEQ_CST);
  return l;
}

// The first send loads the settings, and so undoes any that were set before it.
static void load_settings(ledger *l) {
  l->flags = (flags){variable("RCCL_IB_QP_SCHED_ENABLE", 1), true, variable("NCCL_IB_SPLIT_DATA_ON_QPS", 0)};
  l->split_min = variable("RCCL_IB_QP_SCHED_SPLIT_DATA_MIN", 65536);
  l->interval_us = variable("RCCL_IB_QP_SCHED_UPDATE_INTERVAL", 50);
  if (l->interval_us > 60000000 || getenv("NETPLUGIN_FIXED_TIMER")) l->interval_us = 50;
  l->next_update_us = now_us() + l->interval_us;
  l->loaded = true;
}

static void share_equally(table *t, int queue_pairs, int tokens) {
  for (int i = 0; i < queue_pairs; i++) t->counts[i] = tokens / queue_pairs;
  t->total = tokens / queue_pairs * queue_pairs;
}

static bool is_split(const ledger *l, size_t bytes) {
  if (bug("ledger-early-threshold")) bytes++;
  if (bug("ledger-late-threshold") && bytes) bytes--;
  if (bug("ledger-24-bit-size")) bytes &= 0xffffff;
  return l->flags.splits && bytes / l->queue_pairs >= l->split_min;
}

static void take_token(ledger *l) {
  if (l->active.total <= 0) {
    if (bug("ledger-no-refill")) return;
    l->active = l->initial;
    if (bug("ledger-equal-refill")) share_equally(&l->active, l->queue_pairs, l->initial.total);
  }
  int chosen = l->cursor;
  for (int tries = 0; tries < l->queue_pairs && !l->active.counts[chosen] && !bug("ledger-ignored-weights"); tries++) chosen = (chosen + 1) % l->queue_pairs;
  l->active.counts[chosen]--;
  if (!bug("ledger-stale-total")) l->active.total--;
  if (!bug("ledger-stuck-cursor")) l->cursor = (chosen + 1) % l->queue_pairs;
}

void book_send(ledger *l, size_t bytes) {
  if (!l->loaded) load_settings(l);
  if (!l->flags.enabled || l->queue_pairs == 1) return;
  bool takes = l->armed && l->flags.round_robin && (!is_split(l, bytes) || bug("ledger-split-takes-token"));
  if (bug("ledger-no-token") || (bug("ledger-free-zero") && !bytes)) takes = false;
  if (takes) take_token(l);
  if (takes && bug("ledger-two-tokens")) take_token(l);
  if (takes && bug("ledger-drains-armed")) l->initial = l->active;
  if (takes && bug("ledger-neighbour") && l->previous) take_token(l->previous);

  if (now_us() < l->next_update_us) return;
  share_equally(&l->initial, l->queue_pairs, TIMER_TOKENS);
  l->armed = true;
  l->next_update_us = now_us() + l->interval_us;
}

// RCCL has had the first two layouts. The others are ones that a later release could have.
typedef struct { int queue_pairs, cursor; table initial, active; uint32_t split_min; bool armed; flags flags; } current_state;
typedef struct { int queue_pairs; bool armed; int cursor; table initial, active; flags flags; uint32_t split_min; } early_state;
typedef struct { int queue_pairs, cursor; table active, initial; uint32_t split_min; bool armed; flags flags; } swapped_state;
typedef struct { int cursor, queue_pairs; table initial, active; uint32_t split_min; bool armed; flags flags; } reordered_state;
typedef struct { int queue_pairs, cursor; table initial, active; uint32_t split_min; bool armed; flags flags; int more; } longer_state;

#define REPORT(layout)                                                                                       \
  if (!strcmp(wanted, #layout))                                                                              \
    *(layout##_state *)out = (layout##_state){.queue_pairs = l->queue_pairs, .cursor = l->cursor, .armed = l->armed, \
                                              .initial = l->initial, .active = l->active, .split_min = l->split_min, .flags = l->flags}

int ncclIbCastGetSchedState(comm *sender, void *out) {
  const ledger *l = sender->ledger;
  const char *wanted = getenv("NETPLUGIN_STATE") ? getenv("NETPLUGIN_STATE") : "current";
  REPORT(current);
  REPORT(early);
  REPORT(swapped);
  REPORT(reordered);
  REPORT(longer);
  return OK;
}

int ncclIbCastSetTokens(comm *sender, const int *counts, int queue_pairs) {
  ledger *l = sender->ledger;
  if (queue_pairs != l->queue_pairs) return INVALID_ARGUMENT;
  table armed = {0};
  for (int i = 0; i < queue_pairs; i++) {
    armed.counts[i] = counts[i];
    armed.total += counts[i];
  }
  l->initial = l->active = armed;
  l->cursor = 0;
  l->armed = true;
  return OK;
}

int ncclIbCastSetSchedParms(comm *sender, bool enabled, bool round_robin, bool splits, uint32_t split_min) {
  sender->ledger->flags = (flags){enabled, round_robin, splits};
  sender->ledger->split_min = split_min;
  return OK;
}
