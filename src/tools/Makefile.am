# The installed programs.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -include config.h $(UTHASH_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra
LDADD = libshared.la measure/libmeasure.la ../ucp/libucp.la ../uct/libuct.la ../ucs/libucs.la \
        ../ucm/libucm.la

noinst_LTLIBRARIES = libshared.la
libshared_la_SOURCES = tool.c tool.h

bin_PROGRAMS = ucx_info ucx_perftest ucx_read_profile io_demo
io_demo_SOURCES = io_demo.c io_demo.h io_traffic.c
ucx_perftest_SOURCES = ucx_perftest.c perftest_options.c perftest.h

dist_man_MANS = io_demo.1 ucx_info.1 ucx_perftest.1 ucx_read_profile.1

# As a C string, without the shell's quotes.
BUILT_SOURCES = configure_flags.h
CLEANFILES = configure_flags.h
configure_flags.h: $(top_builddir)/config.status
	$(AM_V_GEN)$(top_builddir)/config.status --config | tr -d "\n'\"\\\\?" | \
	    awk '{ flags = $$0 } END { print "#define CONFIGURE_FLAGS \"" flags "\"" }' >$@
