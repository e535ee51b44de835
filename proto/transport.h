/* Envelopes over ZeroMQ: framing, limits and keys. Nothing here blocks but the waits. */
#pragma once

#include "proto/message.h"

#include <zmq.h>

struct listener;

/* With `keys_folder` (see `keygen`), CURVE and its allow-list, which is read again for each
 * connection and each second. Without, only loopback and ipc:// endpoints are accepted. */
struct listener *listener_open(const char *endpoint, const char *keys_folder, struct error *error);
/* The checks of `listener_open`, without binding. */
MUST_CHECK bool listener_check(const char *endpoint, const char *keys_folder, struct error *error);
void listener_close(struct listener *listener);
/* With the port filled in, if it was "*". */
const char *listener_endpoint(const struct listener *listener);
/* Waits for a message, for `fd` (-1: none) to be readable, for a signal, or `seconds`. */
void listener_wait(struct listener *listener, int fd, double seconds);
/* False when no message is waiting. Malformed messages and those that the sender's key has no
 * right to are logged and refused here. */
bool listener_receive(struct listener *listener, struct message *message);
/* Sets the version. False when the peer is gone or its queue is full. */
bool listener_send(struct listener *listener, const struct peer *peer, Wire__Envelope *envelope);

struct link;

/* Connects in the background, and reconnects for as long as `link_send` or `link_denial` is called
 * now and then. `key_file` may be NULL. */
struct link *link_open(const char *endpoint, const char *key_file, struct error *error);
/* Drops the connection and starts another, for a peer that has gone silent. */
void link_renew(struct link *link);
/* Waits briefly for what was sent to leave. */
void link_close(struct link *link);
/* For zmq_poll beside the caller's own descriptors. Ask again for each wait. */
zmq_pollitem_t link_poll_item(const struct link *link);
bool link_receive(struct link *link, struct message *message);
/* Sets the version. False while not connected: nothing is queued to arrive stale. */
bool link_send(struct link *link, Wire__Envelope *envelope);
/* Why the coordinator turned the last connection away (a wrong or missing key), or NULL. */
const char *link_denial(struct link *link);
