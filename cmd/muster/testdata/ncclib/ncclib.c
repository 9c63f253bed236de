// Offers the IB transport inside a real libnccl.so.2 as a net plugin of version 12, for tests only. With host memory it
// needs neither CUDA nor a GPU. The transport's table is a local symbol, so the library must not be stripped.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *ncclNetPlugin_v12[22];

static void require(int holds, const char *problem) {
  if (holds) return;
  fprintf(stderr, "ncclib: %s\n", problem);
  exit(1);
}

static const Elf64_Sym *find_symbol(const char *file, const char *name) {
  const Elf64_Ehdr *header = (const void *)file;
  const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
  for (int i = 0; i < header->e_shnum; i++) {
    if (sections[i].sh_type != SHT_SYMTAB) continue;
    const Elf64_Sym *symbols = (const void *)(file + sections[i].sh_offset);
    const char *names = file + sections[sections[i].sh_link].sh_offset;
    for (size_t j = 0; j < sections[i].sh_size / sizeof *symbols; j++) {
      if (symbols[j].st_size == sizeof ncclNetPlugin_v12 && !strcmp(names + symbols[j].st_name, name)) return &symbols[j];
    }
  }
  return NULL;
}

// The plugin is loaded once the first case has begun. A test that wants to cause a fault during that case names a file
// in NCCLIB_PAUSE, waits for it to appear, and removes it afterwards.
static void pause_for_test(void) {
  const char *path = getenv("NCCLIB_PAUSE");
  if (!path) return;
  close(creat(path, 0666));
  while (access(path, F_OK) == 0) usleep(50000);
}

__attribute__((constructor)) static void copy_table(void) {
  pause_for_test();
  void *library = dlopen("libnccl.so.2", RTLD_NOW);
  require(library != NULL, dlerror());
  struct link_map *loaded;
  require(dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0, "cannot tell where libnccl is");

  int fd = open(loaded->l_name, O_RDONLY);
  size_t bytes = lseek(fd, 0, SEEK_END);
  char *file = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
  require(file != MAP_FAILED, "cannot read libnccl");
  const Elf64_Sym *table = find_symbol(file, "ncclNetIb");
  require(table != NULL, "libnccl has no symbol ncclNetIb of 22 slots");
  memcpy(ncclNetPlugin_v12, (char *)loaded->l_addr + table->st_value, sizeof ncclNetPlugin_v12);
  munmap(file, bytes);
  close(fd);
}
