# Unmodified MPI, OpenSHMEM and UCC installations on the library under test. The scripts build
# their programs with each MPI that they find: clients.sh lists the settings.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_TESTS_ENVIRONMENT += export CC='$(CC)';

scripts = test_openmpi test_mpich test_openshmem test_ucc test_hosts
TESTS = $(scripts)
if HAVE_FABRIC
TESTS += test_hosts.verbs
endif

EXTRA_DIST = $(scripts) clients.sh host-shell client.c client.h openshmem.c mpi_parts.h mpi_main.c \
    mpi_collectives.c mpi_datatypes.c mpi_one_sided.c mpi_point_to_point.c mpi_threads.c

# Ranks spin, and two jobs at once would only slow each other.
.NOTPARALLEL:
