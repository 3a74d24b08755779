# Benchmarks beside skiff_bench. They print rows in its format, so ../compare serves them all.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_floor skiff_scale skiff_variants

AM_CPPFLAGS += -I$(top_srcdir)/src/tools/measure
LDADD = $(top_builddir)/src/tools/measure/libmeasure.la $(UCX_LIBS)
job_sources = job.c job.h sampler.c sampler.h
skiff_scale_SOURCES = scale.c $(job_sources)
skiff_variants_SOURCES = variants.c $(job_sources)
skiff_floor_SOURCES = floor.c sampler.c sampler.h
skiff_floor_LDADD =

smoke_tests = test_rows test_curves test_mpi
if !EXTERNAL_UCX
TESTS = $(smoke_tests)
endif

EXTRA_DIST = $(smoke_tests) compare.sh __init__.py __main__.py clients.py curves.py sides.py \
    fabric.py mpi.c mpi_rows.py

# Processes spin, and two tests at once would only slow each other.
.NOTPARALLEL:
