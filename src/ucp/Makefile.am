include $(top_srcdir)/src/library.am
include $(srcdir)/api/headers.am

lib_LTLIBRARIES = libucp.la
libucp_la_LIBADD = ../uct/libuct.la ../ucs/libucs.la ../ucm/libucm.la
libucp_la_LDFLAGS = $(LIBRARY_LDFLAGS)
EXTRA_libucp_la_DEPENDENCIES = exports.map
libucp_la_SOURCES = \
    am.c compat.c core/config.c core/context.c core/core.h core/data.c core/data.h core/ep.c \
    core/ep_life.c core/idle.c core/info.c core/listener.c core/progress.c core/request.c \
    core/request.h core/request_api.c core/wakeup.c core/worker.c device.c protocol/credit.c \
    protocol/frames.c protocol/gpu.c protocol/message.c protocol/message.h protocol/notes.c \
    protocol/pieces.c protocol/plan.c protocol/protocol.h protocol/receive.c protocol/remote.c \
    protocol/rendezvous.c protocol/send.c protocol/sink.c protocol/wire.h rma/atomic.c \
    rma/flush.c rma/loan.c rma/mem.c rma/rkey.c rma/rma.c rma/rma.h rma/target.c stream.c \
    tag/keyed.c tag/keyed.h tag/match.c tag/match.h tag/tag.c
