#include "proto/gate.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "proto/channel.h"
#include "proto/handshake.h"
#include "proto/port.h"

#include <glib.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    REFUSALS_LOGGED_A_SECOND = 20,
    MAX_STRANGERS = 1024,
    /* When the strangers' places are taken, the oldest keeps its own for this long. */
    CROWDED_HANDSHAKE_SECONDS = 1,
    WANTED_DESCRIPTORS = 65536,
    /* These stay free for the database, the allow-list and the like. */
    SPARE_DESCRIPTORS = 128,
    /* The client's socket, and both ends of the one to ZeroMQ. */
    DESCRIPTORS_A_CONNECTION = 3,
};

struct connection {
    GList place;                 /* in the gate's strangers or members */
    int outer, inner;            /* to the client, and to ZeroMQ */
    struct handshake *handshake; /* NULL for a member: a client that ZeroMQ has admitted */
    double accepted_at;
    char address[INET6_ADDRSTRLEN];
};

struct gate {
    int socket, poller, wake_up;
    const char *inner_path;
    bool keyed, clients_wait, told_full;
    atomic_bool closing, stopped;
    unsigned most_connections, most_strangers;
    GQueue strangers, members; /* the oldest first */
    GThread *thread;
};

void gate_log_refusal(const char *who, const char *reason) {
    static GMutex lock;
    static double window_end;
    static int in_window;
    g_mutex_lock(&lock);
    if (clock_now() > window_end)
        window_end = clock_now() + 1, in_window = 0;
    bool logged = in_window++ < REFUSALS_LOGGED_A_SECOND;
    g_mutex_unlock(&lock);
    if (logged)
        log_warning("refused %s: %s", who, reason);
}

static bool watch(struct gate *gate, int fd, void *owner) {
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = owner}};
    return fd >= 0 && epoll_ctl(gate->poller, EPOLL_CTL_ADD, fd, &event) == 0;
}

static void hang_up(struct gate *gate, struct connection *connection) {
    g_queue_unlink(connection->handshake ? &gate->strangers : &gate->members, &connection->place);
    /* Closing alone would leave them watched while a forked child holds copies. */
    epoll_ctl(gate->poller, EPOLL_CTL_DEL, connection->outer, NULL);
    epoll_ctl(gate->poller, EPOLL_CTL_DEL, connection->inner, NULL);
    close(connection->outer);
    if (connection->inner >= 0)
        close(connection->inner);
    free(connection->handshake);
    free(connection);
}

/* Moves all the bytes that it can one way, and is false when the connection has ended. What cannot
 * be sent yet stays unread, so the gate holds no buffers. */
static bool pump(struct connection *connection, bool inward) {
    struct handshake *handshake = connection->handshake;
    int from = inward ? connection->outer : connection->inner;
    int to = inward ? connection->inner : connection->outer;
    for (char bytes[1 << 16];;) {
        ssize_t length = recv(from, bytes, sizeof bytes, MSG_PEEK);
        if (length <= 0)
            return length < 0 && errno == EAGAIN;
        if (handshake && inward &&
            (length = handshake_allowance(handshake, bytes, (size_t)length)) <= 0)
            return length == 0;
        if ((length = send(to, bytes, (size_t)length, MSG_NOSIGNAL)) < 0)
            return errno == EAGAIN;
        if (recv(from, bytes, (size_t)length, 0) != length)
            return false;
        if (handshake)
            handshake_note(inward ? &handshake->client : &handshake->server, bytes, (size_t)length);
    }
}

static void explain_refusal(struct gate *gate, const struct connection *connection) {
    /* ZeroMQ hangs up without a word on a HELLO that it cannot decrypt, and so does a proxy with
     * nothing behind it. An ERROR command lets the client tell them apart. */
    static const char wrong_coordinator[] = "\4\12\5ERROR\3" G_STRINGIFY(ZAP_WRONG_COORDINATOR);
    const struct handshake *handshake = connection->handshake;
    if (gate->keyed && handshake_hello_unanswered(handshake))
        send(connection->outer, wrong_coordinator, strlen(wrong_coordinator), MSG_NOSIGNAL);
    if (handshake_refused(handshake))
        gate_log_refusal(connection->address, "unknown key");
    else if (gate->keyed && handshake->client.length)
        gate_log_refusal(connection->address, "no key, or one made for another coordinator");
    else if (handshake_client_has_key(handshake))
        gate_log_refusal(connection->address, "it uses a key, and there is no --keys here");
}

static void relay(struct gate *gate, struct connection *connection) {
    bool open = pump(connection, true);
    open = pump(connection, false) && open;
    if (connection->handshake) {
        if (handshake_admitted(connection->handshake)) {
            g_clear_pointer(&connection->handshake, free);
            g_queue_unlink(&gate->strangers, &connection->place);
            g_queue_push_tail_link(&gate->members, &connection->place);
        }
        /* What the server has just said may let more of the client's bytes pass. */
        open = open && pump(connection, true);
    }
    bool refused = connection->handshake && (!open || handshake_refused(connection->handshake));
    if (refused && !gate->closing)
        explain_refusal(gate, connection);
    if (refused || !open)
        hang_up(gate, connection);
}

static void set_tcp_options(int fd) {
    static const int options[][3] = {{IPPROTO_TCP, TCP_NODELAY, 1},
                                     {SOL_SOCKET, SO_KEEPALIVE, 1},
                                     {IPPROTO_TCP, TCP_KEEPIDLE, TCP_SILENCE_SECONDS},
                                     {IPPROTO_TCP, TCP_KEEPINTVL, TCP_SILENCE_SECONDS / 4},
                                     {IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * TCP_SILENCE_SECONDS}};
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

static bool accept_one(struct gate *gate) {
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    int fd = accept4(gate->socket, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        gate->clients_wait = errno != EAGAIN;
        return false;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct connection){.place.data = connection,
                                      .outer = fd,
                                      .inner = port_connect_locally(gate->inner_path),
                                      .handshake = xcalloc(1, sizeof(struct handshake)),
                                      .accepted_at = clock_now(),
                                      .address = "a local client"};
    if (peer.ss_family != AF_UNIX) {
        set_tcp_options(fd);
        getnameinfo((struct sockaddr *)&peer, length, connection->address,
                    sizeof connection->address, NULL, 0, NI_NUMERICHOST);
    }
    g_queue_push_tail_link(&gate->strangers, &connection->place);
    if (!watch(gate, connection->inner, connection) || !watch(gate, fd, connection))
        hang_up(gate, connection);
    return true;
}

static bool crowded(const struct gate *gate) {
    return gate->clients_wait &&
           (gate->strangers.length >= gate->most_strangers ||
            gate->strangers.length + gate->members.length >= gate->most_connections);
}

/* Ends the handshakes that take too long, and accepts a client if there is room. The others wait
 * in the kernel's queue. True if it accepted one. */
static bool make_room_and_accept(struct gate *gate) {
    for (struct connection *oldest; (oldest = g_queue_peek_head(&gate->strangers));) {
        if (clock_now() - oldest->accepted_at <
            (crowded(gate) ? CROWDED_HANDSHAKE_SECONDS : HANDSHAKE_SECONDS))
            break;
        gate_log_refusal(oldest->address, "it did not finish its handshake in time");
        hang_up(gate, oldest);
    }
    if (gate->members.length >= gate->most_connections && !gate->told_full) {
        log_warning("%u clients are connected, and more must wait: raise `ulimit -Hn`",
                    gate->members.length);
        gate->told_full = true;
    }
    return gate->clients_wait && !gate->closing && !crowded(gate) && accept_one(gate);
}

static void *run(void *context) {
    struct gate *gate = context;
    while (!gate->stopped) {
        bool accepted = make_room_and_accept(gate);
        int patience_ms = accepted ? 0 : gate->clients_wait || gate->strangers.length ? 100 : -1;
        /* One event at a time, since the next might name a connection that this one ends. */
        struct epoll_event event;
        if (epoll_wait(gate->poller, &event, 1, patience_ms) != 1)
            continue;
        if (event.data.ptr == gate)
            gate->clients_wait = true;
        else if (event.data.ptr)
            relay(gate, event.data.ptr);
    }
    for (struct connection *each; (each = g_queue_peek_head(&gate->members)) ||
                                  (each = g_queue_peek_head(&gate->strangers));) {
        pump(each, false);
        hang_up(gate, each);
    }
    return NULL;
}

static unsigned raise_descriptor_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, WANTED_DESCRIPTORS));
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)MIN(limit.rlim_cur, INT_MAX);
}

struct gate *gate_open(int socket, const char *inner_path, bool keyed, struct error *error) {
    unsigned limit = raise_descriptor_limit();
    unsigned most = (limit - MIN(SPARE_DESCRIPTORS, limit / 2)) / DESCRIPTORS_A_CONNECTION;
    struct gate *gate = xcalloc(1, sizeof *gate);
    *gate = (struct gate){.socket = socket,
                          .poller = epoll_create1(EPOLL_CLOEXEC),
                          .wake_up = eventfd(0, EFD_CLOEXEC),
                          .inner_path = inner_path,
                          .keyed = keyed,
                          .most_connections = most,
                          .most_strangers = MIN(most / 2, MAX_STRANGERS)};
    /* Signals must go on interrupting the main thread's waits. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (watch(gate, socket, gate) && watch(gate, gate->wake_up, NULL))
        gate->thread = g_thread_try_new("gate", run, gate, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (gate->thread)
        return gate;
    error_errno(error, ERROR_FAILED, "cannot start to accept connections");
    gate_close(gate);
    return NULL;
}

void gate_expect_close(struct gate *gate) {
    if (gate)
        gate->closing = true;
}

void gate_close(struct gate *gate) {
    if (!gate)
        return;
    gate->stopped = true;
    eventfd_write(gate->wake_up, 1);
    if (gate->thread)
        g_thread_join(gate->thread);
    close(gate->wake_up);
    close(gate->poller);
    free(gate);
}
