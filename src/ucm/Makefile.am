include $(top_srcdir)/src/library.am

lib_LTLIBRARIES = libucm.la
libucm_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libucm_la_SOURCES = dispatch.c dispatch.h options.c options.h

ucm_apidir = $(includedir)/ucm/api
ucm_api_HEADERS = api/ucm.h
