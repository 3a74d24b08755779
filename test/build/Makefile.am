# Tests of the build system itself.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am
# test_nvcc_rule.sh runs this Makefile on sources of its own.
include $(top_srcdir)/m4/cuda.am

TESTS = test_nvcc_rule.sh
if !EXTERNAL_UCX
TESTS += test_configure.sh test_install.sh test_toolkit.sh
endif
EXTRA_DIST = test_nvcc_rule.sh test_configure.sh test_install.sh test_toolkit.sh \
             common.sh configure.sh

AM_TESTS_ENVIRONMENT += export MAKE='$(MAKE)' CC='$(CC)' NVCC='$(NVCC)' prefix='$(prefix)' \
                               libdir='$(libdir)' PKG_CONFIG='$(PKG_CONFIG)';
