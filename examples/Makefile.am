# Programs to read and to run.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_demo
skiff_demo_SOURCES = skiff_demo.c demo_data.c demo_data.h
skiff_demo_LDADD = $(UCX_LIBS) $(CUDART_LIBS)

# UCX's copy of ucp.h draws this warning.
if EXTERNAL_UCX
AM_CFLAGS += -Wno-sign-compare
endif

TESTS = test_demo

EXTRA_DIST = test_demo
