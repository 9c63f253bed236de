// Reductions, written apart from muster's own so that each checks the other.
#include "standin.h"
#include <math.h>

enum { SUM, PROD, MAX, MIN, AVG };
static const struct { int bytes, is_signed, exponent, mantissa; } types[12] = {
    {1, 1, 0, 0}, {1, 0, 0, 0}, {4, 1, 0, 0}, {4, 0, 0, 0}, {8, 1, 0, 0}, {8, 0, 0, 0},
    {2, 1, 5, 10}, {4, 1, 8, 23}, {8, 1, 11, 52}, {2, 1, 8, 7}, {1, 1, 4, 3}, {1, 1, 5, 2}};

size_t width(int type) { return types[type].bytes; }

static int bias(int type) {
  static int fnuz = -1;
#ifdef NVIDIA
  fnuz = 0;
#endif
  if (fnuz < 0) fnuz = !strncmp(setting("STANDIN_ARCH", "gfx942"), "gfx942", 6);
  return (1 << (types[type].exponent - 1)) - 1 + (fnuz && width(type) == 1);
}

static double decode(int type, uint64_t bits) {
  int m = types[type].mantissa, field = bits >> m & ((1 << types[type].exponent) - 1);
  double fraction = ldexp(bits & ((1ull << m) - 1), -m);
  double value = field ? ldexp(1 + fraction, field - bias(type)) : ldexp(fraction, 1 - bias(type));
  return bits >> (8 * width(type) - 1) ? -value : value;
}

static uint64_t encode(int type, double value) {
  if (value == 0 || !isfinite(value)) return 0;
  int m = types[type].mantissa, exponent = ilogb(value);
  if (exponent < 1 - bias(type)) exponent = 1 - bias(type);
  uint64_t steps = rint(ldexp(fabs(value), m - exponent));
  return (uint64_t)(value < 0) << (8 * width(type) - 1) | (((uint64_t)(exponent + bias(type) - 1) << m) + steps);
}

#define APPLY(op, a, b) ((op) == PROD ? (a) * (b) : (op) == MAX ? ((a) > (b) ? (a) : (b)) : (op) == MIN ? ((a) < (b) ? (a) : (b)) : (a) + (b))

// fold reduces the ranks' inputs, which lie one after another, last rank first.
void fold(char *out, const char *inputs, size_t count, int type, int op, int ranks) {
  size_t w = width(type);
  int unused = 64 - 8 * w;
  for (size_t i = 0; i < count; i++) {
    uint64_t total = 0;
    for (int r = ranks - 1; r >= 0; r--) {
      uint64_t x = 0;
      memcpy(&x, inputs + (r * count + i) * w, w);
      if (types[type].mantissa && op == AVG) x = encode(type, decode(type, x) * decode(type, encode(type, 1.0 / ranks)));
      if (r == ranks - 1) total = x;
      else if (types[type].mantissa) total = encode(type, APPLY(op, decode(type, total), decode(type, x)));
      else if (types[type].is_signed && (op == MIN || op == MAX)) total = APPLY(op, (int64_t)(total << unused), (int64_t)(x << unused)) >> unused;
      else total = APPLY(op, total, x);
    }
    if (op == AVG && !types[type].mantissa)
      total = types[type].is_signed ? (uint64_t)(((int64_t)(total << unused) >> unused) / ranks) : (total << unused >> unused) / ranks;
    memcpy(out + i * w, &total, w);
  }
}
