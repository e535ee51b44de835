#include "proto/handshake.h"

#include <glib.h>

/* Each side sends a greeting and then frames: flags, a size of one or eight bytes, and a body. */
enum {
    GREETING_BYTES = 64,
    MECHANISM_AT = 12,
    LONG_FRAME = 0x02,
    HELLO_FRAME_BYTES = 202,
};

void handshake_note(struct handshake_side *side, const void *bytes, size_t length) {
    length = MIN(length, sizeof side->bytes - side->length);
    memcpy(side->bytes + side->length, bytes, length);
    side->length += length;
}

/* ZeroMQ reserves the memory for a frame as soon as it reads the size. */
static bool announces_too_much(const struct handshake_side *side) {
    for (size_t at = GREETING_BYTES, size; at < side->length; at += size) {
        size_t body = at + (side->bytes[at] & LONG_FRAME ? 9 : 2);
        if (body > side->length)
            break;
        for (size = 0, at++; at < body; at++)
            size = size << 8 | side->bytes[at];
        if (size > HANDSHAKE_MAX_BYTES)
            return true;
    }
    return false;
}

long handshake_allowance(const struct handshake *handshake, const void *bytes, size_t length) {
    struct handshake_side after = handshake->client;
    handshake_note(&after, bytes, length);
    if (length > HANDSHAKE_MAX_BYTES - handshake->client.length || announces_too_much(&after))
        return -1;
    /* ZeroMQ hangs up at the end of a greeting with the wrong mechanism. Its own greeting must be
     * out by then, for that is how the client learns that it needs a key. */
    if (handshake->server.length < GREETING_BYTES)
        length = MIN(length, GREETING_BYTES - 1 - handshake->client.length);
    return (long)length;
}

/* The server's frames are all short, and a command's body starts with its counted name. */
static bool server_said(const struct handshake *handshake, const char *name) {
    const uint8_t *bytes = handshake->server.bytes;
    size_t length = handshake->server.length;
    for (size_t at = GREETING_BYTES, next; at + 2 <= length; at = next) {
        next = at + 2 + bytes[at + 1];
        if (next <= length && bytes[at + 1] >= strlen(name) &&
            memcmp(bytes + at + 2, name, strlen(name)) == 0)
            return true;
    }
    return false;
}

bool handshake_admitted(const struct handshake *handshake) {
    return server_said(handshake, "\5READY");
}

bool handshake_refused(const struct handshake *handshake) {
    return server_said(handshake, "\5ERROR");
}

bool handshake_client_has_key(const struct handshake *handshake) {
    return memcmp(handshake->client.bytes + MECHANISM_AT, "CURVE", strlen("CURVE")) == 0;
}

bool handshake_hello_unanswered(const struct handshake *handshake) {
    return handshake->server.length == GREETING_BYTES &&
           handshake->client.length >= GREETING_BYTES + HELLO_FRAME_BYTES;
}
