/* Content hashes: BLAKE2b-128 from libsodium, in hex. */
#pragma once

#include <jansson.h>

enum {
    HASH_TEXT_SIZE = 33
};

void hash_bytes(const void *bytes, size_t length, char hash[HASH_TEXT_SIZE]);
/* The order of object keys does not matter. */
void hash_json(const json_t *value, char hash[HASH_TEXT_SIZE]);
