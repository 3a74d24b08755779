/* The parts of the MPI program. Every rank calls each; they need an even number of ranks. */
#ifndef SKIFF_TEST_MPI_PARTS_H
#define SKIFF_TEST_MPI_PARTS_H

#include "client.h"

#include <mpi.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD

void test_point_to_point(void);
void test_any_source(void);
void test_datatypes(void);
void test_collectives(void);
void test_one_sided(void);
void test_threads(void);

/* The number of ints in a received or probed message. */
int ints_in(const MPI_Status *status);

void wait_for_all(int count, MPI_Request *requests);

#endif
