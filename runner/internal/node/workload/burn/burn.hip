// The kernels of the burn stage. burn.ptx has the same ones for NVIDIA; these
// keep to C so that the tests can also run them on a CPU. Every parameter is 8 bytes wide.

#ifndef KERNEL
#define KERNEL extern "C" __global__
#define HELPER static __device__ inline
#endif

typedef unsigned long long u64;
typedef struct __attribute__((aligned(16))) { u64 low, high; } word;
typedef struct __attribute__((aligned(16))) { double low, high; } doubles;

// What comparisons have found. Each thread adds the words that it has compared to one of the
// counts, so a kernel that did not run, or left a part out, does not look like one that found nothing.
enum { COUNTS = 1024 };
typedef struct { u64 wrong_bits, first_wrong_bit, counts[COUNTS]; } tally;
typedef struct { u64 wrong_bits, first_wrong_bit, words; } findings;

enum { FORM_PLAIN, FORM_RANDOM, FORM_WALKING };

#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((u64)gridDim.x * blockDim.x)

// index counts words from the start of all that is being compared.
HELPER void compare_word(findings *f, u64 index, word found, word expected) {
  const u64 low = found.low ^ expected.low, high = found.high ^ expected.high;
  f->words++;
  if ((low | high) == 0) return;
  const u64 bit = 128 * index + (low != 0 ? __builtin_ctzll(low) : 64 + __builtin_ctzll(high));
  if (bit < f->first_wrong_bit) f->first_wrong_bit = bit;
  f->wrong_bits += __builtin_popcountll(low) + __builtin_popcountll(high);
}

HELPER void report(tally *t, findings f) {
  atomicAdd(&t->counts[THREAD % COUNTS], f.words);
  if (f.wrong_bits == 0) return;
  atomicAdd(&t->wrong_bits, f.wrong_bits);
  atomicMin(&t->first_wrong_bit, f.first_wrong_bit);
}

// Compares data with a reference. origin is the index of the first word.
KERNEL void muster_compare(const word *data, u64 words, tally *t, u64 origin, const word *reference) {
  findings f = {0, ~0ull, 0};
  for (u64 i = THREAD; i < words; i += THREADS) compare_word(&f, origin + i, data[i], reference[i]);
  report(t, f);
}

HELPER u64 shape(u64 z, u64 form) {
  if (form == FORM_WALKING) return 1ull << (z & 63);
  if (form == FORM_PLAIN) return z;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

// The pattern's n'th group of 8 bytes is shape(key + n * step) ^ invert. Without a tally the kernel
// writes it. With one it compares with it, and if rewrite is set leaves its complement behind.
KERNEL void muster_pattern(word *data, u64 words, tally *t, u64 origin, u64 key, u64 step, u64 form, u64 invert, u64 rewrite) {
  findings f = {0, ~0ull, 0};
  for (u64 i = THREAD; i < words; i += THREADS) {
    const u64 z = key + 2 * (origin + i) * step;
    const word expected = {shape(z, form) ^ invert, shape(z + step, form) ^ invert};
    if (!t) {
      data[i] = expected;
      continue;
    }
    compare_word(&f, origin + i, data[i], expected);
    const word complement = {~expected.low, ~expected.high};
    if (rewrite) data[i] = complement;
  }
  if (t) report(t, f);
}

// These two take one word for each thread.
KERNEL void muster_copy(word *out, u64 words, const word *x) {
  const u64 i = THREAD;
  if (i < words) out[i] = x[i];
}

KERNEL void muster_triad(doubles *out, u64 words, const doubles *x, const doubles *y) {
  const u64 i = THREAD;
  if (i >= words) return;
  const doubles a = x[i], b = y[i];
  const doubles sum = {a.low + 3.0 * b.low, a.high + 3.0 * b.high};
  out[i] = sum;
}
