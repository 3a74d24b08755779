ACLOCAL_AMFLAGS = -I m4
SUBDIRS = src/ucm src/ucs src/uct src/ucp test/common test/sim bench examples \
          test/unit test/apps test/api test/abi test/build test/clients
