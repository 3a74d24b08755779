# Programs to read and to run.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_demo
skiff_demo_SOURCES = skiff_demo.c demo_data.c demo_data.h
skiff_demo_LDADD = $(UCX_LIBS) $(CUDART_LIBS)

# kv_handover.py loads .libs/post_gets.so. libtool makes a shared object only if it has an -rpath.
noinst_LTLIBRARIES = post_gets.la
post_gets_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere \
                       -Wl,--enable-new-dtags -Wl,-rpath,$(UCX_LIBDIRS)
post_gets_la_LIBADD = $(UCX_LIBS)

# UCX's copy of ucp.h draws this warning.
if EXTERNAL_UCX
AM_CFLAGS += -Wno-sign-compare
endif

TESTS = test_demo

EXTRA_DIST = test_demo README.md compare.py kv_handover.py stencil.py ucp.py
