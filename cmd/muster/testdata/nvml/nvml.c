// A stand-in for NVML with two GPUs. Files in the directory $NVML_STATE change what the second one shows:
// "serial" is its serial number, "uncorrected" and "corrected" its ECC counts, "throttle" its reasons, and "lost", "hang" or "crash" make it so.
// It lacks many functions, as an old driver does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_FOUND = 6, GPU_LOST = 15, GPUS = 2 };

static int state(long gpu, const char *name, char *text, unsigned size) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("NVML_STATE"), name);
  FILE *file = gpu == GPUS ? fopen(path, "r") : NULL;
  if (!file) return 0;
  text[fread(text, 1, size - 1, file)] = 0;
  fclose(file);
  return 1;
}

static unsigned long long number(long gpu, const char *name) {
  char text[32];
  return state(gpu, name, text, sizeof text) ? strtoull(text, NULL, 10) : 0;
}

int nvmlInit_v2(void) {
  puts("a line of the library's own");
  fflush(stdout);
  if (number(GPUS, "crash")) abort();
  return SUCCESS;
}
const char *nvmlErrorString(int result) { return result == GPU_LOST ? "GPU is lost" : "Other"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.1.2") < 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = 12080; return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = GPUS; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return SUCCESS; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, long *gpu) {
  unsigned domain, bus;
  if (sscanf(id, "%x:%x", &domain, &bus) != 2 || domain != 0xffff || bus >= GPUS) return NOT_FOUND;
  *gpu = bus + 1;
  return SUCCESS;
}
int nvmlDeviceGetPciInfo_v3(long gpu, char *info) { return sprintf(info + 36, "0000FFFF:%02lX:00.0", gpu - 1) < 0; }
int nvmlDeviceGetName(long gpu, char *text, unsigned size) { return snprintf(text, size, "Stand-in <b>") < 0; }
int nvmlDeviceGetVbiosVersion(long gpu, char *text, unsigned size) { return snprintf(text, size, "96.00.99.00.0D") < 0; }
int nvmlDeviceGetSerial(long gpu, char *text, unsigned size) {
  return !state(gpu, "serial", text, size) && snprintf(text, size, "165%ld", gpu) < 0;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, unsigned long long *reasons) {
  *reasons = 1 | number(gpu, "throttle");
  return SUCCESS;
}
int nvmlDeviceGetPcieReplayCounter(long gpu, unsigned *count) {
  while (number(gpu, "hang")) pause();
  *count = 0;
  return number(gpu, "lost") ? GPU_LOST : SUCCESS;
}
int nvmlDeviceGetTotalEccErrors(long gpu, int type, int span, unsigned long long *count) {
  *count = number(gpu, type ? "uncorrected" : "corrected");
  return SUCCESS;
}
