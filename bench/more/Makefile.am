# Benchmarks beside skiff_bench. They print rows in its format, so ../compare serves them all.

include $(top_srcdir)/test/program.am
include $(top_srcdir)/test/common/harness.am

noinst_PROGRAMS = skiff_scale

AM_CPPFLAGS += -I$(top_srcdir)/src/tools/measure
LDADD = $(top_builddir)/src/tools/measure/libmeasure.la $(UCX_LIBS)
job_sources = job.c job.h sampler.c sampler.h
skiff_scale_SOURCES = scale.c $(job_sources)
