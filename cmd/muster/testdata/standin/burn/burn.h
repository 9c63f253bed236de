// What the stand-in has for the burn stage, when it is built with -DBURN.
//
// Its GPUs have a clock of their own, which work moves on at fixed speeds. So the
// figures are the same on any machine, and a test can tell what they must be.
#include "../standin.h"

// spend moves the clock on by the time that a part takes for so many bytes or operations, and returns that in milliseconds.
double spend(const char *part, double amount);
// is_faulty reports whether STANDIN_BURN=FAULT@GPU names this fault, and the GPU that the process has opened.
int is_faulty(const char *fault);
