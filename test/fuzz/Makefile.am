# Fuzz targets for the parsers. `make check` replays NAME.hex on each; ./run fuzzes them.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

AM_CPPFLAGS += $(TEST_CPPFLAGS) $(UTHASH_CFLAGS) $(FABRIC_CFLAGS)
LDADD = libfuzz.la $(TEST_UCP_LIBS) $(UCX_LIBS)

# A program takes only the parts that it lacks: with libFuzzer, not replay.c's main.
check_LTLIBRARIES = libfuzz.la
libfuzz_la_SOURCES = entry.c fuzz.h replay.c session.c session.h
libfuzz_la_LDFLAGS =

check_PROGRAMS = fuzz_address fuzz_handshake fuzz_key fuzz_ring fuzz_settings fuzz_tcp
if HAVE_FABRIC
check_PROGRAMS += fuzz_packets
endif
TESTS = $(check_PROGRAMS)
EXTRA_DIST = run $(sort $(check_PROGRAMS:=.hex) fuzz_packets.hex)
