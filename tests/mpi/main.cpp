// Every rank runs every test. Only rank 0 reports success. The program starts and ends MPI itself.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <mpi.h>

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  doctest::Context context(count, words);
  context.setOption("minimal", rank != 0);
  const int status = context.run();
  MPI_Finalize();
  return status;
}
