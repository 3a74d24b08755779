# The installed programs.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -include config.h $(UTHASH_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra
libraries = ../ucp/libucp.la ../uct/libuct.la ../ucs/libucs.la ../ucm/libucm.la
LDADD = libshared.la measure/libmeasure.la $(libraries)

noinst_LTLIBRARIES = libshared.la
libshared_la_SOURCES = tool.c tool.h

bin_PROGRAMS = ucx_info ucx_perftest ucx_read_profile io_demo skiff
skiff_SOURCES = skiff.c skiff.h skiff_run.c skiff_report.c doctor.c doctor.h doctor_examine.c
skiff_CPPFLAGS = $(AM_CPPFLAGS) -DLIBDIR='"$(libdir)"'
io_demo_SOURCES = io_demo.c io_demo.h io_traffic.c
ucx_perftest_SOURCES = ucx_perftest.c perftest_options.c perftest.h

# skiff run preloads these.
pkglib_LTLIBRARIES = libskiff_record.la libskiff_watch.la
libskiff_record_la_SOURCES = record.c record.h
libskiff_record_la_LDFLAGS = -module -avoid-version
libskiff_record_la_LIBADD = -ldl
libskiff_watch_la_SOURCES = watch.c
libskiff_watch_la_LDFLAGS = -module -avoid-version
libskiff_watch_la_LIBADD = $(libraries) -ldl

dist_man_MANS = skiff.1 io_demo.1 ucx_info.1 ucx_perftest.1 ucx_read_profile.1

# As a C string, without the shell's quotes.
BUILT_SOURCES = configure_flags.h
CLEANFILES = configure_flags.h
configure_flags.h: $(top_builddir)/config.status
	$(AM_V_GEN)$(top_builddir)/config.status --config | tr -d "\n'\"\\\\?" | \
	    awk '{ flags = $$0 } END { print "#define CONFIGURE_FLAGS \"" flags "\"" }' >$@
