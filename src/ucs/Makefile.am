include $(top_srcdir)/src/library.am

AM_CPPFLAGS += $(INIH_CFLAGS) -DSYSCONFDIR='"$(sysconfdir)"'

lib_LTLIBRARIES = libucs.la
libucs_la_SOURCES =
libucs_la_LIBADD = libucs_core.la
EXTRA_libucs_la_DEPENDENCIES = exports.map
# UCC's UCP module calls pow and counts on libucs to load libm. Without it, UCC silently skips UCP.
libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--push-state,--no-as-needed,-lm,--pop-state

# Apart, so that unit tests can reach what is not exported.
noinst_LTLIBRARIES = libucs_core.la
libucs_core_la_LIBADD = ../ucm/libucm.la $(INIH_LIBS) -ldl
libucs_core_la_SOURCES = \
    async/async.c \
    config/files.c config/global_opts.c config/host.c config/ignored.c config/ignored.h \
    config/lists.c config/parser.c config/print.c config/scalars.c config/sources.h \
    config/unknown.c config/walk.h \
    datastruct/mpool.c datastruct/pgtable.c \
    debug/log.c debug/log.h debug/memtrack.c \
    profile/format.h profile/profile.c \
    sys/paths.c sys/sock.c sys/string.c sys/text.h sys/topo/base/topo.c sys/uid.c \
    type/class.c type/names.c type/spinlock.c type/status.c

ucsincludedir = $(includedir)/ucs
nobase_ucsinclude_HEADERS = \
    arch/atomic.h async/async_fwd.h \
    config/global_opts.h config/parser.h config/types.h \
    datastruct/callbackq.h datastruct/linear_func.h \
    datastruct/list.h datastruct/mpool.h datastruct/pgtable.h datastruct/string_buffer.h \
    debug/log_def.h debug/memtrack.h \
    memory/memory_type.h \
    profile/profile_defs.h profile/profile_off.h profile/profile_on.h \
    stats/stats_fwd.h \
    sys/compiler_def.h sys/math.h sys/preprocessor.h sys/sock.h sys/string.h \
    sys/topo/base/topo.h sys/uid.h \
    type/class.h type/cpu_set.h type/spinlock.h type/status.h type/thread_mode.h
