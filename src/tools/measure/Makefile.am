# The measuring core of ucx_perftest, skiff doctor and bench/. It builds against UCX too.

include $(top_srcdir)/test/program.am

noinst_LTLIBRARIES = libmeasure.la
libmeasure_la_SOURCES = measure.h run.h link.c measure.c memory.c patterns.c
libmeasure_la_CFLAGS = $(AM_CFLAGS) -static
libmeasure_la_LDFLAGS =
libmeasure_la_LIBADD = -ldl
