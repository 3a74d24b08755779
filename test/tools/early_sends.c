/* An MPI program for skiff run: rank 0 sends 7 strided blocks of 700 bytes before 1 asks. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char data[1400];
    MPI_Datatype strided;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(700, 1, 2, MPI_CHAR, &strided);
    MPI_Type_commit(&strided);
    data[2] = rank == 0 ? 42 : 0;
    if (rank == 0) {
        MPI_Request requests[7];
        MPI_Status statuses[7];

        for (int i = 0; i < 7; i++)
            MPI_Isend(data, 1, strided, 1, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Send(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
        MPI_Waitall(7, requests, statuses);
    } else {
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < 7; i++)
            MPI_Recv(data, 1, strided, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("received %d\n", data[2]);
    }
    MPI_Type_free(&strided);
    return MPI_Finalize();
}
