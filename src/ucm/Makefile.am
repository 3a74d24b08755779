include $(top_srcdir)/src/library.am

# Hooks run in threads that ThreadSanitizer has already dropped, where its calls would crash.
override CFLAGS += -fno-sanitize=thread

lib_LTLIBRARIES = libucm.la
libucm_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libucm_la_LIBADD = libentry_patch.la
libucm_la_SOURCES = \
    cuda_events.c cuda_events.h dispatch.c dispatch.h captures.c captures.h driver_epoch.c driver_epoch.h \
    got.c got.h got_all.c hook.c hook.h host_events.c host_events.h host_hooks.c \
    maps.c maps.h options.c options.h subscribe.c
EXTRA_libucm_la_DEPENDENCIES = exports.map

# Apart, so that a unit test can link it.
noinst_LTLIBRARIES = libentry_patch.la
libentry_patch_la_CPPFLAGS = $(AM_CPPFLAGS) $(ZYDIS_CFLAGS)
libentry_patch_la_LIBADD = -ldl
libentry_patch_la_SOURCES = entry_patch.h
if HAVE_ZYDIS
libentry_patch_la_SOURCES += entry_patch_x86.c
else
libentry_patch_la_SOURCES += entry_patch_none.c
endif

ucm_apidir = $(includedir)/ucm/api
ucm_api_HEADERS = api/ucm.h
