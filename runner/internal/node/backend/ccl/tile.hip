// Fills regions with a repeating tile, or compares them with it. It knows no
// data types. Row y of the grid takes region y. tile.ptx is the same kernel for
// NVIDIA; this one keeps to C so that the tests can also run it on a CPU.

#ifndef KERNEL
#define KERNEL extern "C" __global__
#endif

typedef unsigned long long u64;
typedef struct __attribute__((aligned(16))) { u64 low, high; } word;
typedef struct { u64 address, bytes, tile_offset; } region;

// The regions follow the job in memory.
typedef struct {
  u64 wrong, first_wrong; // results: a count of elements, and an address
  u64 receipt;            // grows by one for each row of blockDim.x words that was done
  u64 tile, period;       // an address, and a count of words
  u64 element;            // the width of an element; 0 to fill
  u64 tolerance;
} job;

KERNEL void muster_tile(job *j) {
  const region r = ((const region *)(j + 1))[blockIdx.y];
  const word *tile = (const word *)j->tile;
  const u64 element = j->element, tolerance = j->tolerance;
  const unsigned period = (unsigned)j->period;
  const unsigned start = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
  const unsigned advance = stride % period;
  unsigned position = ((unsigned)r.tile_offset + start) % period;
  u64 wrong = 0, first_wrong = ~0ull, words = 0;

  for (u64 at = start * 16ull; at < r.bytes; at += stride * 16ull) {
    word *data = (word *)(r.address + at);
    const word *want = tile + position;
    const u64 left = r.bytes - at < 16 ? r.bytes - at : 16;
    words++;
    position += advance;
    if (position >= period) position -= period;

    if (left == 16) {
      const word w = *want;
      if (element == 0) {
        *data = w;
        continue;
      }
      const word d = *data;
      if (d.low == w.low && d.high == w.high) continue;
    }

    unsigned char *data_bytes = (unsigned char *)data;
    const unsigned char *want_bytes = (const unsigned char *)want;
    if (element == 0) {
      for (u64 i = 0; i < left; i++) data_bytes[i] = want_bytes[i];
      continue;
    }
    for (u64 i = 0; i < left; i += element) {
      u64 a = 0, b = 0;
      for (u64 k = element; k-- > 0;) {
        a = a << 8 | data_bytes[i + k];
        b = b << 8 | want_bytes[i + k];
      }
      if ((a > b ? a - b : b - a) > tolerance && wrong++ == 0) first_wrong = r.address + at + i;
    }
  }
  if (threadIdx.x == 0 && words != 0) atomicAdd(&j->receipt, words);
  if (wrong != 0) {
    atomicAdd(&j->wrong, wrong);
    atomicMin(&j->first_wrong, first_wrong);
  }
}
