# The benchmark. `compare` runs it on Skiff and on an installed UCX.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_bench

core_sources = bench.h run.h link.c measure.c memory.c patterns.c
skiff_bench_SOURCES = $(core_sources) launch.c launch.h main.c rows.c rows.h
skiff_bench_LDADD = $(UCX_LIBS) -ldl

TESTS = test_host_rows test_gpu_rows test_gpu_rows.sim

EXTRA_DIST = compare test_host_rows test_gpu_rows
