// The MPI side of the benchmarks. Without arguments it only starts, meets and
// ends. With them it prints "collective bytes microseconds" for each size given,
// timed as muster times: out of place, moving through buffers of the largest size.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARMUPS = 10, ITERATIONS = 20 };
static const char *names[] = {"all_reduce", "all_gather", "alltoall", "broadcast"};

static void call(int collective, char *send, char *recv, size_t bytes, int ranks) {
  int count = bytes / sizeof(float), block = count / ranks;
  switch (collective) {
    case 0: MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
    case 1: MPI_Allgather(send, block, MPI_FLOAT, recv, block, MPI_FLOAT, MPI_COMM_WORLD); break;
    case 2: MPI_Alltoall(send, block, MPI_FLOAT, recv, block, MPI_FLOAT, MPI_COMM_WORLD); break;
    default: MPI_Bcast(recv, count, MPI_FLOAT, 0, MPI_COMM_WORLD); // MPI has it in place only
  }
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Barrier(MPI_COMM_WORLD);
  size_t largest = argc > 1 ? atol(argv[argc - 1]) : 0;
  float *send = malloc(largest), *recv = malloc(largest);
  for (size_t i = 0; i < largest / sizeof(float); i++) send[i] = recv[i] = 1;
  for (int collective = 0; collective < 4; collective++)
    for (int i = 1; i < argc; i++) {
      size_t bytes = atol(argv[i]);
      double start = 0, total;
      for (int n = 0; n < WARMUPS + ITERATIONS; n++) {
        if (n == WARMUPS) MPI_Barrier(MPI_COMM_WORLD), start = MPI_Wtime();
        size_t shift = n % ITERATIONS % (largest / bytes) * bytes;
        call(collective, (char *)send + shift, (char *)recv + shift, bytes, ranks);
      }
      double own = (MPI_Wtime() - start) / ITERATIONS;
      MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
      if (rank == 0) printf("%s %zu %f\n", names[collective], bytes, 1e6 * total / ranks);
    }
  return MPI_Finalize();
}
