# The benchmark. `compare` runs it on Skiff and on an installed UCX.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_bench

AM_CPPFLAGS += -I$(top_srcdir)/src/tools/measure
skiff_bench_SOURCES = launch.c launch.h main.c rows.c rows.h
skiff_bench_LDADD = $(core) $(UCX_LIBS)

# Lets `make` in this folder alone work.
core = $(top_builddir)/src/tools/measure/libmeasure.la
$(core): $(top_srcdir)/src/tools/measure/*.[ch]
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -C $(@D) $(@F)

TESTS = test_host_rows test_gpu_rows test_gpu_rows.sim

EXTRA_DIST = compare test_host_rows test_gpu_rows
