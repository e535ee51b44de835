/* Decoding an envelope, and the one place where it is validated. */
#pragma once

#include "common/base/error.h"
#include "proto/tunefleet.pb-c.h"

enum {
    PROTOCOL_VERSION = 1,
    MESSAGE_MAX_BYTES = 32 << 20,
};

/* The address of a connection. It is no proof of who is there. */
struct peer {
    uint8_t length;
    uint8_t id[255];
};

/* A decoded envelope that is valid: the version matches, strings are UTF-8,
 * numbers are finite, *_json fields are objects, indices are in range and statuses are known. */
struct message {
    Wire__Envelope *envelope;
    struct peer peer;   /* on a listener */
    char key_name[128]; /* on a listener: the allow-list's name for the sender, or "local" */
    void *memory;
};

/* On failure there is nothing to free. A Refusal decodes whatever its version. */
MUST_CHECK bool message_decode(struct message *message, const void *bytes, size_t length,
                               struct error *error);
void message_free(struct message *message);
