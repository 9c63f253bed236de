// With this file the plugin becomes a collective library that has two transports of its own, for tests only.
// The linker's options decide whether those are exported, only in the symbol table, or not to be found.
#include "../netplugin.h"

enum { SLOTS = 22, FLUSH_SLOT = 12 };
extern void *ncclNetPlugin_v12[SLOTS];
void *ncclNetIb[SLOTS], *netIbCast[SLOTS];

// A real library passes these names to dlsym when it loads a plugin.
const char *const plugin_tables[] = {"ncclNetPlugin_v9", "ncclNetPlugin_v12", "ncclNetPlugin_v8"};

int ncclGetVersion(int *version) {
  *version = 23007;
  return OK;
}

__attribute__((constructor)) static void fill_own_tables(void) {
  memcpy(ncclNetIb, ncclNetPlugin_v12, sizeof ncclNetIb);
  memcpy(netIbCast, ncclNetPlugin_v12, sizeof netIbCast);
  ncclNetIb[0] = bug("misnamed-table") ? "Socket" : "IB";
  netIbCast[0] = "IB-CAST";
  if (bug("foreign-function")) ncclNetIb[FLUSH_SLOT] = abort;
}
