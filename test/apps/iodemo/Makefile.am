# io_demo: a storage-like client and server.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

scripts = test_iodemo test_iodemo_gpu
TESTS = $(scripts) test_iodemo_gpu.sim

EXTRA_DIST = $(scripts) iodemo.sh
