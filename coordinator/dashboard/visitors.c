#include "coordinator/dashboard/visitors.h"

#include "common/base/memory.h"

#include <sys/socket.h>

struct visitor {
    GList place;
    GQueue *queue; /* NULL once it has been pushed out */
    int socket;
};

static void leave(struct visitor *visitor) {
    if (visitor->queue)
        g_queue_unlink(visitor->queue, &visitor->place);
    visitor->queue = NULL;
}

static void join(GQueue *queue, struct visitor *visitor) {
    leave(visitor);
    if (queue->length >= VISITOR_PLACES) {
        struct visitor *oldest = g_queue_peek_head(queue);
        /* libmicrohttpd closes a socket only after it has told us, so this one is still open. */
        shutdown(oldest->socket, SHUT_RDWR);
        leave(oldest);
    }
    visitor->queue = queue;
    g_queue_push_tail_link(queue, &visitor->place);
}

void visitors_notify(void *context, struct MHD_Connection *connection, void **slot,
                     enum MHD_ConnectionNotificationCode code) {
    struct visitors *visitors = context;
    g_mutex_lock(&visitors->lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct visitor *visitor = *slot = xcalloc(1, sizeof *visitor);
        visitor->place.data = visitor;
        visitor->socket =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        join(&visitors->strangers, visitor);
    } else if (*slot) {
        leave(*slot);
        g_clear_pointer(slot, free);
    }
    g_mutex_unlock(&visitors->lock);
}

void visitors_welcome(struct visitors *visitors, struct MHD_Connection *connection) {
    struct visitor *visitor =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    g_mutex_lock(&visitors->lock);
    if (visitor && visitor->queue)
        join(&visitors->guests, visitor);
    g_mutex_unlock(&visitors->lock);
}
