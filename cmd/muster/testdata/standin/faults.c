#include "standin.h"
#include <fcntl.h>
#include <signal.h>

const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value ? value : fallback;
}

// A rank's command line is "muster rank N". Its helpers have no rank.
static int own_rank(void) {
  char line[64] = {0};
  int fd = open("/proc/self/cmdline", O_RDONLY);
  if (read(fd, line, sizeof line - 1) < 0) abort();
  close(fd);
  return strcmp(line + sizeof "muster", "rank") ? -1 : atoi(line + sizeof "muster" + sizeof "rank");
}

static int *volatile unmapped;

const char *fault(const char *place) {
  static char action[32];
  static int done;
  char wanted[32], path[4096];
  int rank;
  if (done || sscanf(setting("STANDIN_FAULT", ""), "%31[^@]@%31[^@]@%d", action, wanted, &rank) != 3 ||
      strcmp(wanted, place) || rank != own_rank())
    return "";
  done = 1;
  // Without STANDIN_ALWAYS only the first process to get here is faulty, and it tells the test when.
  snprintf(path, sizeof path, "%s/reached", setting("STANDIN_DIR", "."));
  if (close(open(path, O_CREAT | O_EXCL | O_WRONLY, 0600)) && !getenv("STANDIN_ALWAYS")) return "";
  printf("stand-in: %s in %s\n", action, place);

  if (!strcmp(action, "crash")) *unmapped = 0;
  if (!strcmp(action, "kill")) raise(SIGKILL);
  if (!strcmp(action, "stop")) raise(SIGSTOP);
  if (!strcmp(action, "kill-worker")) kill(getppid(), SIGKILL);
  if (!strcmp(action, "stop-worker")) kill(getppid(), SIGSTOP);
  if (!strcmp(action, "hang") || !strcmp(action, "kill-worker"))
    for (;;) pause();
  // The test removes the file to let the rank go on.
  while (!strcmp(action, "pause") && access(path, F_OK) == 0) usleep(2000);
  return action;
}
