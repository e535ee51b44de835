#include "common/base/hash.h"

#include "common/base/json.h"

#include <sodium.h>
#include <string.h>

void hash_bytes(const void *bytes, size_t length, char hash[HASH_TEXT_SIZE]) {
    unsigned char digest[HASH_TEXT_SIZE / 2];
    if (sodium_init() < 0)
        abort();
    crypto_generichash(digest, sizeof digest, bytes, length, NULL, 0);
    sodium_bin2hex(hash, HASH_TEXT_SIZE, digest, sizeof digest);
}

void hash_json(const json_t *value, char hash[HASH_TEXT_SIZE]) {
    char *text = json_canonical(value);
    hash_bytes(text, strlen(text), hash);
    free(text);
}
