include $(top_srcdir)/test/program.am

# libtest links none of the libraries under test, so that a test can dlopen them itself.
check_LTLIBRARIES = libtest.la libtest_ucp.la

libtest_la_SOURCES = test.c test.h buffer.c buffer.h gpu.c gpu.h
libtest_la_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_LIBDIRS='"$(UCX_LIBDIRS)"'
libtest_la_LDFLAGS =
libtest_la_LIBADD = -ldl

libtest_ucp_la_SOURCES = peer.c peer.h
libtest_ucp_la_LDFLAGS =

EXTRA_DIST = run-test expected-failures report.py
