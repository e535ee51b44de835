/* What both ends of the transport share: a socket with its context, limits and monitor. */
#pragma once

#include "proto/transport.h"

struct channel {
    void *context;
    void *socket;
    void *monitor; /* reports how handshakes end */
};

MUST_CHECK bool channel_open(struct channel *channel, int socket_type, struct error *error);
void channel_close(struct channel *channel);
void channel_set(struct channel *channel, int option, int value);
/* `peer` is NULL on a link. */
bool channel_send(struct channel *channel, const struct peer *peer, Wire__Envelope *envelope);
/* Takes the next frame, and drops any that follow it in the same message. */
bool channel_receive(struct channel *channel, zmq_msg_t *frame);
/* The next ZMQ_EVENT_HANDSHAKE_* event, or 0. */
int channel_next_handshake(struct channel *channel, uint32_t *detail);
/* Checks the form of an endpoint, and says whether it reaches this host alone. */
MUST_CHECK bool endpoint_check(const char *endpoint, bool *local, struct error *error);
