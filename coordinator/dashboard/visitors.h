/* Keeps slow clients from holding every connection: a newcomer takes the place of the one that has
 * been idle or slow for longest. Clients that have been let in have places of their own, so those
 * without the token cannot push them out. */
#pragma once

#include <glib.h>
#include <microhttpd.h>

enum {
    VISITOR_PLACES = 256, /* for strangers, and as many again for guests */
    /* Beyond both, there is room for connections that are still being closed. */
    VISITOR_MAX_CONNECTIONS = 3 * VISITOR_PLACES,
};

/* Starts zeroed. */
struct visitors {
    GMutex lock;
    GQueue strangers, guests; /* the next to go comes first */
};

/* For MHD_OPTION_NOTIFY_CONNECTION, with the visitors as its context. */
void visitors_notify(void *context, struct MHD_Connection *connection, void **slot,
                     enum MHD_ConnectionNotificationCode code);
/* The connection has made a whole request, and had the right to. */
void visitors_welcome(struct visitors *visitors, struct MHD_Connection *connection);
