/* What both ends of the transport share: a socket with its context and limits. */
#pragma once

#include "proto/transport.h"

enum {
    /* After a partition, a fresh connection is much quicker than TCP's backed-off retries. */
    TCP_SILENCE_SECONDS = 20,
    HANDSHAKE_SECONDS = 20,
};
/* The status with which a coordinator refuses a key that was made for another. */
#define ZAP_WRONG_COORDINATOR 500

struct channel {
    void *context;
    void *socket;
};

/* On an open channel, replaces the socket and drops what that held. */
MUST_CHECK bool channel_open(struct channel *channel, int socket_type, struct error *error);
void channel_close(struct channel *channel);
void channel_set(struct channel *channel, int option, int value);
/* `peer` is NULL on a link. */
bool channel_send(struct channel *channel, const struct peer *peer, Wire__Envelope *envelope);
/* Takes the next frame, and drops any that follow it in the same message. */
bool channel_receive(struct channel *channel, zmq_msg_t *frame);
/* The host of a valid tcp:// endpoint, or else NULL. The caller frees. */
char *endpoint_host(const char *endpoint);
/* Checks the form of an endpoint, and says whether it reaches this host alone. */
MUST_CHECK bool endpoint_check(const char *endpoint, bool *local, struct error *error);
