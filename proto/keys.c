#include "proto/keys.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

static const char COORDINATOR[] = "coordinator";
static const char ALLOW_SUFFIX[] = ".allow";

static bool copy_key(const json_t *file, const char *member, char key[KEY_TEXT_SIZE]) {
    const char *text = json_get_string(file, member, "");
    uint8_t bytes[32];
    bool ok = strlen(text) == KEY_TEXT_SIZE - 1;
    for (const char *at = text; *at; at++)
        ok = ok && *at > ' ' && *at < 0x7f;
    ok = ok && zmq_z85_decode(bytes, text);
    snprintf(key, KEY_TEXT_SIZE, "%s", ok ? text : "");
    return ok;
}

bool key_read(const char *path, struct key_pair *pair, struct error *error) {
    struct text content = {0};
    bool ok = file_read_text(path, 4096, &content, error);
    if (ok) {
        /* The parser's message is dropped, since it would quote the secret. */
        json_t *file = json_parse(content.data, content.length, error);
        copy_key(file, "coordinator_key", pair->coordinator_key);
        ok = (copy_key(file, "public_key", pair->public_key) &&
              copy_key(file, "secret_key", pair->secret_key)) ||
             error_set(error, ERROR_INPUT, "%s is not a .key file from `tunefleet keygen`", path);
        json_decref(file);
    }
    text_free(&content);
    return ok;
}

bool keys_read_coordinator(const char *folder, struct key_pair *pair, struct error *error) {
    char *path = xasprintf("%s/%s.key", folder, COORDINATOR);
    bool ok = key_read(path, pair, error) ||
              error_prefix(error, "no usable keys (`tunefleet keygen --keys DIR` makes them)");
    free(path);
    return ok;
}

static bool is_passing(int fault) {
    return fault == EMFILE || fault == ENFILE || fault == ENOMEM || fault == EIO ||
           fault == ESTALE || fault == EINTR;
}

json_t *keys_read_allowed(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return is_passing(errno) ? NULL : json_object();
    json_t *allowed = json_object();
    bool whole = true;
    for (const struct dirent *entry; errno = 0, entry = readdir(listing);) {
        if (!text_ends_with(entry->d_name, ALLOW_SUFFIX))
            continue;
        struct error ignored;
        char key[KEY_TEXT_SIZE], *path = xasprintf("%s/%s", folder, entry->d_name);
        json_t *file = file_exists(path) ? json_read_file(path, &ignored) : NULL;
        whole = whole && (file || !is_passing(errno));
        const char *role = json_get_string(file, "role", "");
        if (copy_key(file, "public_key", key) && text_is_choice(role, "worker|operator"))
            json_object_set_new(allowed, key,
                                json_pack("{s:s%,s:s}", "name", entry->d_name,
                                          strlen(entry->d_name) - strlen(ALLOW_SUFFIX), "role",
                                          role));
        json_decref(file);
        free(path);
    }
    whole = whole && !is_passing(errno);
    closedir(listing);
    if (whole)
        return allowed;
    json_decref(allowed);
    return NULL;
}

/* Takes over `content`. */
static bool write_file(const char *folder, const char *name, const char *suffix, json_t *content,
                       int mode, struct error *error) {
    char *path = xasprintf("%s/%s%s", folder, name, suffix), *compact = json_compact(content);
    char *line = xasprintf("%s\n", compact);
    bool ok = file_write_atomic(path, line, strlen(line), mode, error);
    free(line);
    free(compact);
    free(path);
    json_decref(content);
    return ok;
}

static bool write_new_pair(const char *folder, const char *name, const char *coordinator_key,
                           struct key_pair *pair, struct error *error) {
    if (zmq_curve_keypair(pair->public_key, pair->secret_key) != 0)
        return error_errno(error, ERROR_FAILED, "this ZeroMQ cannot make CURVE keys");
    json_t *file = json_pack("{s:s,s:s,s:s*}", "public_key", pair->public_key, "secret_key",
                             pair->secret_key, "coordinator_key", coordinator_key);
    return write_file(folder, name, ".key", file, 0600, error);
}

static bool has_file(const char *folder, const char *name, const char *suffix) {
    char *path = xasprintf("%s/%s%s", folder, name, suffix);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

bool keys_prepare(const char *folder, bool *created, struct error *error) {
    struct key_pair pair;
    *created = !has_file(folder, COORDINATOR, ".key");
    return !*created || (folder_create(folder, 0700, error) &&
                         write_new_pair(folder, COORDINATOR, NULL, &pair, error));
}

static bool check_name(const char *name, struct error *error) {
    return (text_is_word(name, "_-.") && !text_is_choice(name, "coordinator|local")) ||
           error_set(error, ERROR_INPUT,
                     "a key's name is letters, digits, '_', '-' and '.', and neither "
                     "\"coordinator\" nor \"local\"");
}

bool keys_issue(const char *folder, const char *name, const char *role, struct error *error) {
    struct key_pair coordinator, pair;
    if (!check_name(name, error) || !keys_read_coordinator(folder, &coordinator, error))
        return false;
    if (has_file(folder, name, ALLOW_SUFFIX))
        return error_set(error, ERROR_INPUT, "there is a key named %s already; --revoke it first",
                         name);
    return write_new_pair(folder, name, coordinator.public_key, &pair, error) &&
           write_file(folder, name, ALLOW_SUFFIX,
                      json_pack("{s:s,s:s}", "role", role, "public_key", pair.public_key), 0644,
                      error);
}

bool keys_revoke(const char *folder, const char *name, struct error *error) {
    if (!check_name(name, error))
        return false;
    if (!has_file(folder, name, ALLOW_SUFFIX))
        return error_set(error, ERROR_INPUT, "%s has no allowed key named %s", folder, name);
    char *allow = xasprintf("%s/%s%s", folder, name, ALLOW_SUFFIX);
    bool ok = unlink(allow) == 0 || error_errno(error, ERROR_INPUT, "cannot revoke %s", allow);
    free(allow);
    return ok;
}
