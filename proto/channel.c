#include "proto/channel.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LINGER_MS = 500,
    SILENCE_SECONDS = 20
};

void channel_set(struct channel *channel, int option, int value) {
    zmq_setsockopt(channel->socket, option, &value, sizeof value);
}

bool channel_open(struct channel *channel, int socket_type, struct error *error) {
    static const char monitor_endpoint[] = "inproc://handshakes";
    const int events = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                       ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;
    const int unlimited = 0;
    channel->context = zmq_ctx_new();
    channel->socket = zmq_socket(channel->context, socket_type);
    channel->monitor = zmq_socket(channel->context, ZMQ_PAIR);
    /* A full monitor queue would block ZeroMQ's I/O thread. */
    if (!channel->socket || !channel->monitor ||
        zmq_setsockopt(channel->monitor, ZMQ_RCVHWM, &unlimited, sizeof unlimited) != 0 ||
        zmq_socket_monitor(channel->socket, monitor_endpoint, events) != 0 ||
        zmq_connect(channel->monitor, monitor_endpoint) != 0)
        return error_errno(error, ERROR_FAILED, "cannot start ZeroMQ");

    const int64_t largest = MESSAGE_MAX_BYTES + 1024; /* CURVE adds to each frame */
    zmq_setsockopt(channel->socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    channel_set(channel, ZMQ_LINGER, LINGER_MS);
    /* After a partition, a fresh connection is much quicker than TCP's backed-off retries. */
    channel_set(channel, ZMQ_TCP_KEEPALIVE, 1);
    channel_set(channel, ZMQ_TCP_KEEPALIVE_IDLE, SILENCE_SECONDS);
    channel_set(channel, ZMQ_TCP_KEEPALIVE_INTVL, SILENCE_SECONDS / 4);
    channel_set(channel, ZMQ_TCP_MAXRT, 1000 * SILENCE_SECONDS);
    return true;
}

void channel_close(struct channel *channel) {
    if (channel->socket) {
        zmq_socket_monitor(channel->socket, NULL, 0);
        zmq_close(channel->socket);
    }
    if (channel->monitor)
        zmq_close(channel->monitor);
    while (channel->context && zmq_ctx_term(channel->context) != 0 && errno == EINTR)
        continue;
}

bool channel_send(struct channel *channel, const struct peer *peer, Wire__Envelope *envelope) {
    envelope->version = PROTOCOL_VERSION;
    size_t size = wire__envelope__get_packed_size(envelope);
    zmq_msg_t frame;
    if (size > MESSAGE_MAX_BYTES || zmq_msg_init_size(&frame, size) != 0) {
        log_error("a message of %zu bytes is over the limit of %d MiB", size,
                  MESSAGE_MAX_BYTES >> 20);
        return false;
    }
    wire__envelope__pack(envelope, zmq_msg_data(&frame));
    bool sent = (!peer || TEMP_FAILURE_RETRY(zmq_send(channel->socket, peer->id, peer->length,
                                                      ZMQ_DONTWAIT | ZMQ_SNDMORE)) >= 0) &&
                TEMP_FAILURE_RETRY(zmq_msg_send(&frame, channel->socket, ZMQ_DONTWAIT)) >= 0;
    zmq_msg_close(&frame);
    return sent;
}

bool channel_receive(struct channel *channel, zmq_msg_t *frame) {
    zmq_msg_init(frame);
    if (TEMP_FAILURE_RETRY(zmq_msg_recv(frame, channel->socket, ZMQ_DONTWAIT)) < 0)
        return false;
    zmq_msg_t extra;
    zmq_msg_init(&extra);
    for (bool more = zmq_msg_more(frame); more;)
        more = TEMP_FAILURE_RETRY(zmq_msg_recv(&extra, channel->socket, ZMQ_DONTWAIT)) >= 0 &&
               zmq_msg_more(&extra);
    zmq_msg_close(&extra);
    return true;
}

int channel_next_handshake(struct channel *channel, uint32_t *detail) {
    char record[6], address[1];
    uint16_t event;
    if (zmq_recv(channel->monitor, record, sizeof record, ZMQ_DONTWAIT) != sizeof record)
        return 0;
    zmq_recv(channel->monitor, address, sizeof address, 0);
    memcpy(&event, record, sizeof event);
    memcpy(detail, record + sizeof event, sizeof *detail);
    return event;
}

bool endpoint_check(const char *endpoint, bool *local, struct error *error) {
    const size_t scheme_length = strlen("tcp://");
    const size_t longest_path = sizeof((struct sockaddr_un){0}).sun_path - 1;
    *local = text_starts_with(endpoint, "ipc://") && endpoint[scheme_length];
    if (*local)
        return strlen(endpoint + scheme_length) <= longest_path ||
               error_set(error, ERROR_INPUT, "%s: a socket's path is limited to %zu bytes",
                         endpoint, longest_path);

    const char *colon = strrchr(endpoint, ':');
    int64_t port;
    if (!text_starts_with(endpoint, "tcp://") || colon <= endpoint + scheme_length ||
        !(text_equal(colon, ":*") || (text_to_int(colon + 1, &port) && port >= 0 && port < 65536)))
        return error_set(error, ERROR_INPUT,
                         "\"%s\" is no endpoint: write tcp://HOST:PORT or ipc://PATH", endpoint);
    char *host =
        xasprintf("%.*s", (int)(colon - endpoint - scheme_length), endpoint + scheme_length);
    *local = text_is_loopback(host);
    free(host);
    return true;
}
