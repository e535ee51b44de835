#include "proto/port.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <errno.h>
#include <glib.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BACKLOG = 1024,
    SOCKET_TYPE = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
};

/* A leading '@' names an abstract socket, which has no file. */
static socklen_t local_address(const char *path, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_strlcpy(address->sun_path, path, sizeof address->sun_path);
    size_t length = strlen(address->sun_path);
    if (*path == '@')
        address->sun_path[0] = '\0';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

static int give_up(int fd) {
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}

int port_connect_locally(const char *path) {
    struct sockaddr_un address;
    socklen_t length = local_address(path, &address);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, length) == 0 ? fd : give_up(fd);
}

static int listen_at(const void *address, socklen_t length) {
    int family = ((const struct sockaddr *)address)->sa_family, fd = socket(family, SOCKET_TYPE, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return bind(fd, address, length) == 0 && listen(fd, BACKLOG) == 0 ? fd : give_up(fd);
}

/* "" if the endpoint has none. */
static const char *file_of(const char *endpoint) {
    bool named = text_starts_with(endpoint, "ipc://") && !text_starts_with(endpoint, "ipc://@");
    return named ? endpoint + strlen("ipc://") : "";
}

static ino_t inode_of(const struct port *port) {
    struct stat status;
    return lstat(file_of(port->endpoint), &status) == 0 ? status.st_ino : 0;
}

bool port_check(const char *endpoint, struct error *error) {
    struct stat status;
    return lstat(file_of(endpoint), &status) != 0 || S_ISSOCK(status.st_mode) ||
           error_set(error, ERROR_INPUT,
                     "cannot listen on %s: that path exists and is not a socket; choose another",
                     endpoint);
}

static void open_local(struct port *port) {
    if (text_starts_with(port->endpoint, "ipc://*")) {
        if (!(port->own_folder = g_dir_make_tmp("tunefleet-XXXXXX", NULL)))
            return;
        snprintf(port->endpoint, sizeof port->endpoint, "ipc://%s/socket", port->own_folder);
    }
    const char *path = port->endpoint + strlen("ipc://");
    /* A killed process leaves its socket behind. One that answers is somebody's. */
    int probe = port_connect_locally(path);
    if (probe >= 0)
        close(probe);
    else if (errno == ECONNREFUSED)
        unlink(file_of(port->endpoint));
    struct sockaddr_un address;
    socklen_t length = local_address(path, &address);
    if ((port->socket = listen_at(&address, length)) >= 0)
        port->inode = inode_of(port);
}

static int listen_on_address(const char *host, const char *number) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *found;
    if (getaddrinfo(host, number, &hints, &found) != 0) {
        errno = ENODEV;
        return -1;
    }
    int fd = listen_at(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return fd;
}

/* Replaces the name of an interface by its IPv4 address, or else by an IPv6 one. */
static void look_up_interface(char host[NI_MAXHOST]) {
    g_autofree char *name = xstrdup(host);
    struct ifaddrs *all = NULL;
    bool found = getifaddrs(&all) != 0;
    for (const struct ifaddrs *each = all; each && !found; each = each->ifa_next)
        found = each->ifa_addr && text_equal(each->ifa_name, name) &&
                getnameinfo(each->ifa_addr, sizeof(struct sockaddr_in6), host, NI_MAXHOST, NULL, 0,
                            NI_NUMERICHOST) == 0;
    freeifaddrs(all);
}

static void open_tcp(struct port *port) {
    const char *start = port->endpoint + strlen("tcp://"), *colon = strrchr(start, ':');
    const char *wanted = text_equal(colon, ":*") ? "0" : colon + 1;
    bool bracketed = *start == '[' && colon[-1] == ']';
    char host[NI_MAXHOST], number[NI_MAXSERV];
    snprintf(host, sizeof host, "%.*s", (int)(colon - start) - 2 * bracketed, start + bracketed);
    if (strcasecmp(host, "localhost") == 0)
        strcpy(host, "127.0.0.1");
    look_up_interface(host);
    bool everywhere = text_equal(host, "*");
    port->socket = listen_on_address(everywhere ? "::" : host, wanted);
    if (port->socket < 0 && everywhere && errno != EADDRINUSE)
        port->socket = listen_on_address(strcpy(host, "0.0.0.0"), wanted);

    struct sockaddr_storage bound;
    socklen_t length = sizeof bound;
    if (port->socket >= 0 && getsockname(port->socket, (struct sockaddr *)&bound, &length) == 0 &&
        getnameinfo((struct sockaddr *)&bound, length, NULL, 0, number, sizeof number,
                    NI_NUMERICSERV) == 0)
        snprintf(port->endpoint, sizeof port->endpoint,
                 strchr(host, ':') ? "tcp://[%s]:%s" : "tcp://%s:%s", host, number);
}

bool port_open(struct port *port, const char *endpoint, struct error *error) {
    *port = (struct port){.socket = -1};
    if (g_strlcpy(port->endpoint, endpoint, sizeof port->endpoint) >= sizeof port->endpoint)
        errno = ENAMETOOLONG;
    else if (text_starts_with(endpoint, "ipc://"))
        open_local(port);
    else
        open_tcp(port);
    return port->socket >= 0 ||
           error_errno(error, ERROR_FAILED, "cannot listen on %s%s", endpoint,
                       errno == ENODEV ? " (give an address or *, not a host name)" : "");
}

void port_close(struct port *port) {
    /* Someone may have put another file in its place. */
    if (port->inode && port->inode == inode_of(port))
        unlink(file_of(port->endpoint));
    if (port->own_folder)
        rmdir(port->own_folder);
    free(port->own_folder);
    if (port->socket >= 0)
        close(port->socket);
}
