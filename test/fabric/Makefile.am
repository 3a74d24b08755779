# A libfabric that makes the demands of hardware, built as .libs/libfabric.so.1.

include $(top_srcdir)/test/program.am

if HAVE_FABRIC
check_LTLIBRARIES = libfabric.la
libfabric_la_SOURCES = strict.h regions.c setup.c transfers.c
libfabric_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
# libtool builds a shared library only if it has an -rpath. This one is never installed.
libfabric_la_LDFLAGS = -rpath /nowhere -version-info 1:0:0 -Wl,-Bsymbolic
libfabric_la_LIBADD = -ldl
endif
