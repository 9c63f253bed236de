// STANDIN_LEAK=MEMORY@GPU@BYTES makes each operation on that GPU lose so many bytes of host or gpu memory.
#include "standin.h"

_Atomic size_t leaked_on_gpu;

void leak(void) {
  static void *volatile lost;
  char memory[8];
  int gpu;
  size_t bytes;
  if (sscanf(setting("STANDIN_LEAK", ""), "%7[^@]@%d@%zu", memory, &gpu, &bytes) != 3 || gpu != gpu_in_use) return;
  if (!strcmp(memory, "gpu")) {
    leaked_on_gpu += bytes;
    return;
  }
  lost = malloc(bytes);
  memset(lost, 1, bytes);
}
