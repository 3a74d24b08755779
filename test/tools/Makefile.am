# The installed programs, as people and scripts use them.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_TESTS_ENVIRONMENT += export CC='$(CC)';

check_PROGRAMS = deny_attach

scripts = test_info test_manuals test_perftest test_perftest_gpu test_doctor test_doctor_gpu \
          test_run test_run_mpi test_run_hosts
TESTS = $(scripts) test_perftest_gpu.sim test_doctor_gpu.sim

EXTRA_DIST = $(scripts) tools.sh perftest.sh mpi.sh early_sends.c

# Pairs of processes spin, and two at once would only slow each other.
.NOTPARALLEL:
