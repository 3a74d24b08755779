ACLOCAL_AMFLAGS = -I m4

# --with-ucx leaves out the library and the tests that look inside it.
if !EXTERNAL_UCX
library_dirs = src/ucm src/ucs src/uct src/ucp contrib/consumers
tool_dirs = src/tools
internal_test_dirs = test/unit test/abi test/tools test/apps/profiling test/apps/iodemo
endif

SUBDIRS = $(library_dirs) src/tools/measure $(tool_dirs) test/common test/sim bench examples \
          $(internal_test_dirs) test/apps test/api test/build test/clients test/python

EXTRA_DIST = autogen.sh LICENSE README.md docs \
             contrib/quickstart contrib/configure-release contrib/configure-release-mt
DISTCLEANFILES = cuda-toolkit
