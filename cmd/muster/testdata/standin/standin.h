// A stand-in for RCCL with HIP, or with -DNVIDIA for an older NCCL with the CUDA
// driver. "Device" memory is the heap, a stream is a thread, and ranks talk over
// Unix sockets. It is for tests only. The STANDIN_* variables are its switches.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// enqueue runs work on the stream with a copy of the argument.
void enqueue(void (*work)(void *), const void *argument, size_t bytes);
// graphs counts those that have not been destroyed.
extern int graphs;
// gpu_in_use is the ordinal that HIP was last given.
extern int gpu_in_use;
void check_stream(void *stream);

// fault carries out STANDIN_FAULT=ACTION@PLACE@RANK if this is the place. It
// returns the action if that is left to the caller, and otherwise "".
const char *fault(const char *place);
const char *setting(const char *name, const char *fallback);

// leak carries out STANDIN_LEAK for one operation.
void leak(void);
extern _Atomic size_t leaked_on_gpu;

// barriers counts those that muster has made before timed loops. An earlier one ends the warm-up.
extern int barriers;
// allocate_device returns "device" memory. scratch is where muster's barrier works in the last such allocation.
int allocate_device(void **p, size_t bytes, size_t header);
extern char *scratch;
#define FAULTY_BARRIER atoi(setting("STANDIN_BARRIER", "3"))
