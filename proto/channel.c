#include "proto/channel.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    LINGER_MS = 500
};

void channel_set(struct channel *channel, int option, int value) {
    zmq_setsockopt(channel->socket, option, &value, sizeof value);
}

bool channel_open(struct channel *channel, int socket_type, struct error *error) {
    if (channel->socket) {
        channel_set(channel, ZMQ_LINGER, 0);
        zmq_close(channel->socket);
    }
    if (!channel->context)
        channel->context = zmq_ctx_new();
    if (!(channel->socket = zmq_socket(channel->context, socket_type)))
        return error_errno(error, ERROR_FAILED, "cannot start ZeroMQ");

    const int64_t largest = MESSAGE_MAX_BYTES + 1024; /* CURVE adds to each frame */
    zmq_setsockopt(channel->socket, ZMQ_MAXMSGSIZE, &largest, sizeof largest);
    channel_set(channel, ZMQ_LINGER, LINGER_MS);
    return true;
}

void channel_close(struct channel *channel) {
    if (channel->socket)
        zmq_close(channel->socket);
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

char *endpoint_host(const char *endpoint) {
    if (!text_starts_with(endpoint, "tcp://"))
        return NULL;
    const char *host = endpoint + strlen("tcp://");
    return xasprintf("%.*s", (int)(strrchr(host, ':') - host), host);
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
    char *host = endpoint_host(endpoint);
    *local = text_is_loopback(host);
    free(host);
    return true;
}
