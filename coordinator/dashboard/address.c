#include "coordinator/dashboard/address.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

static bool is_loopback(const struct sockaddr *place) {
    if (place->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)place)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)place)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static struct addrinfo *resolve(const char *host_and_port, struct error *error) {
    const char *colon = strrchr(host_and_port, ':');
    int64_t port;
    if (!colon || colon == host_and_port || strchr(host_and_port, '/') ||
        !text_to_int(colon + 1, &port) || port < 0 || port > UINT16_MAX) {
        error_set(error, ERROR_INPUT, "must be HOST:PORT, such as 127.0.0.1:8080, not \"%s\"",
                  host_and_port);
        return NULL;
    }
    bool bracketed = host_and_port[0] == '[' && colon[-1] == ']';
    char *host =
        xasprintf("%.*s", (int)(colon - host_and_port) - 2 * bracketed, host_and_port + bracketed);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found = NULL;
    int fault = getaddrinfo(host, colon + 1, &hints, &found);
    if (fault)
        error_set(error, ERROR_INPUT, "cannot find the host \"%s\": %s", host, gai_strerror(fault));
    free(host);
    return fault ? NULL : found;
}

/* Containers often name ::1 "localhost" and lack IPv6, and most clients try IPv4. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found) {
    for (const struct addrinfo *place = found; place; place = place->ai_next)
        if (place->ai_family == AF_INET)
            return place;
    return found;
}

static bool open_socket(struct address *address, const struct addrinfo *place,
                        struct error *error) {
    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    address->socket = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (address->socket < 0 ||
        setsockopt(address->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(address->socket, place->ai_addr, place->ai_addrlen) != 0 ||
        listen(address->socket, SOMAXCONN) != 0 ||
        getsockname(address->socket, (struct sockaddr *)&bound, &length) != 0 ||
        getnameinfo((struct sockaddr *)&bound, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(error, ERROR_FAILED, "cannot listen there");
    address->url =
        xasprintf(place->ai_family == AF_INET6 ? "http://[%s]:%s/" : "http://%s:%s/", host, port);
    return true;
}

bool address_listen(struct address *address, const char *host_and_port, bool may_be_public,
                    struct error *error) {
    *address = (struct address){.socket = -1};
    struct addrinfo *found = resolve(host_and_port, error);
    if (!found)
        return error_prefix(error, "--listen");
    const struct addrinfo *place = prefer_ipv4(found);
    address->loopback = is_loopback(place->ai_addr);
    bool ok = address->loopback || may_be_public
                  ? open_socket(address, place, error)
                  : error_set(error, ERROR_INPUT,
                              "an address beyond loopback needs a token: export "
                              "TUNEFLEET_TOKEN=$(openssl rand -hex 16)");
    freeaddrinfo(found);
    return ok || error_prefix(error, "--listen %s", host_and_port);
}
