/* Follows the opening bytes of a ZMTP 3 connection, to tell when ZeroMQ has admitted the client. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A CURVE client's whole part takes under 800. */
    HANDSHAKE_MAX_BYTES = 2048
};

struct handshake_side {
    size_t length;
    uint8_t bytes[HANDSHAKE_MAX_BYTES];
};

/* Starts zeroed. It holds what has been passed on so far. */
struct handshake {
    struct handshake_side client, server;
};

void handshake_note(struct handshake_side *side, const void *bytes, size_t length);
/* How many of the client's next bytes may pass now. -1: it sends, or announces, more than any
 * handshake needs. */
long handshake_allowance(const struct handshake *handshake, const void *bytes, size_t length);
bool handshake_admitted(const struct handshake *handshake);
bool handshake_refused(const struct handshake *handshake);
bool handshake_client_has_key(const struct handshake *handshake);
/* Whether the client has sent all of its HELLO, and the server nothing but its greeting. */
bool handshake_hello_unanswered(const struct handshake *handshake);
