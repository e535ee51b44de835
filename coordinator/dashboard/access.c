#include "coordinator/dashboard/access.h"

#include "common/base/memory.h"

#include <ctype.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_TOKEN_LENGTH = 16
};

bool access_check_token(const char *token, struct error *error) {
    if (strlen(token) < MIN_TOKEN_LENGTH)
        return error_set(error, ERROR_INPUT,
                         "the token needs at least %d characters; `openssl rand -hex 16` makes one",
                         MIN_TOKEN_LENGTH);
    for (const char *at = token; *at; at++)
        if (!isgraph((unsigned char)*at))
            return error_set(error, ERROR_INPUT,
                             "the token must be ASCII, without spaces or a line ending");
    return true;
}

static char *without_port(const char *host) {
    const char *colon = strrchr(host, ':');
    bool has_port = colon && !colon[1 + strspn(colon + 1, "0123456789")];
    return xasprintf("%.*s", (int)(has_port ? (size_t)(colon - host) : strlen(host)), host);
}

static bool is_listed(const char *name, const char *list) {
    char *copy = xstrdup(list), *rest = copy;
    bool found = false;
    for (const char *entry; !found && (entry = strsep(&rest, ", "));) {
        char *listed = without_port(entry);
        found = *listed && strcasecmp(listed, name) == 0;
        free(listed);
    }
    free(copy);
    return found;
}

/* Another site's page can reach loopback by pointing its own name there, and then sends that name.
 * The port is free, since tunnels change it. */
static bool knows_host(const char *host, const char *allowed_hosts) {
    char *name = without_port(host);
    bool known = text_is_loopback(name) || is_listed(name, allowed_hosts);
    free(name);
    return known;
}

/* Comparing hashes takes the same time for any guess. */
static bool is_token(const char *guess, const char *token) {
    char left[HASH_TEXT_SIZE], right[HASH_TEXT_SIZE];
    hash_bytes(guess, strlen(guess), left);
    hash_bytes(token, strlen(token), right);
    return sodium_memcmp(left, right, HASH_TEXT_SIZE) == 0;
}

static bool has_token(struct MHD_Connection *connection, const char *token) {
    static const char bearer[] = "Bearer ";
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    if (header && strncasecmp(header, bearer, strlen(bearer)) == 0)
        return is_token(header + strlen(bearer), token);
    char *password = NULL;
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    bool right = password && is_token(password, token);
    MHD_free(password);
    return right;
}

bool access_granted(const struct dashboard_settings *settings, bool loopback,
                    struct MHD_Connection *connection, struct reply *reply) {
    const char *host =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    if ((loopback || settings->allowed_hosts) &&
        !(host && knows_host(host, settings->allowed_hosts)))
        return reply_error(
            reply, STATUS_FORBIDDEN, NULL,
            "the Host header does not name this dashboard; --allow-hosts adds names");
    if (settings->token && !has_token(connection, settings->token))
        return reply_error(reply, STATUS_NO_TOKEN, NULL,
                           "this dashboard needs its token: as the password, with any user name, "
                           "or as \"Authorization: Bearer TOKEN\"");
    return true;
}
