# The profiling macros, from a program's source to what ucx_read_profile shows.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

check_PROGRAMS = profiled
profiled_LDADD = $(UCS_LIBS)

TESTS = test_profiling
EXTRA_DIST = test_profiling
