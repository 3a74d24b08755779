include $(top_srcdir)/src/library.am

ucsincludedir = $(includedir)/ucs
nobase_ucsinclude_HEADERS = \
    config/global_opts.h config/types.h datastruct/list.h debug/log_def.h memory/memory_type.h \
    stats/stats_fwd.h sys/compiler_def.h sys/math.h sys/topo/base/topo.h \
    type/cpu_set.h type/status.h type/thread_mode.h
