# The installed programs, as people and scripts use them.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

scripts = test_info test_manuals test_perftest test_perftest_gpu
TESTS = $(scripts) test_perftest_gpu.sim

EXTRA_DIST = $(scripts) tools.sh perftest.sh
