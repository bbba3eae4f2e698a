/* A profiler as small as can be: it counts two calls through MPI's profiling interface. */
#include <mpi.h>
#include <stdio.h>

static int gathers, scatters;

int MPI_Gatherv(const void *send, int count, MPI_Datatype send_type, void *receive, const int counts[],
                const int displacements[], MPI_Datatype receive_type, int root, MPI_Comm comm) {
    gathers++;
    return PMPI_Gatherv(send, count, send_type, receive, counts, displacements, receive_type, root, comm);
}

int MPI_Scatterv(const void *send, const int counts[], const int displacements[], MPI_Datatype send_type,
                 void *receive, int count, MPI_Datatype receive_type, int root, MPI_Comm comm) {
    scatters++;
    return PMPI_Scatterv(send, counts, displacements, send_type, receive, count, receive_type, root, comm);
}

int MPI_Finalize(void) {
    fprintf(stderr, "%d gatherv, %d scatterv\n", gathers, scatters);
    return PMPI_Finalize();
}
