ACLOCAL_AMFLAGS = -I m4

# --with-ucx leaves out the library and the tests that look inside it.
if !EXTERNAL_UCX
library_dirs = src/ucm src/ucs src/uct src/ucp contrib/consumers
internal_test_dirs = test/unit test/abi
endif

SUBDIRS = $(library_dirs) test/common test/sim bench examples \
          $(internal_test_dirs) test/apps test/api test/build test/clients test/python

EXTRA_DIST = autogen.sh LICENSE README.md docs \
             contrib/quickstart contrib/configure-release contrib/configure-release-mt
DISTCLEANFILES = cuda-toolkit
