/* The client's end of the transport. */
#include "common/base/log.h"
#include "common/base/memory.h"
#include "proto/channel.h"
#include "proto/keys.h"

#include <stdlib.h>
#include <string.h>

/* One hang-up in a handshake may be a restart; several in a row are a refusal, unless the key has
 * worked before: a tunnel or a load balancer hangs up for as long as the coordinator is away. */
enum {
    HANG_UPS_THAT_MEAN_NO = 5
};

struct link {
    struct channel channel;
    bool keyed, admitted;
    int hang_ups;
    const char *denial;
};

static bool use_key(struct link *link, const char *key_file, struct error *error) {
    struct key_pair pair;
    if (!key_read(key_file, &pair, error))
        return false;
    if (!pair.coordinator_key[0])
        return error_set(error, ERROR_INPUT,
                         "%s is the coordinator's own key; use a worker's or an operator's",
                         key_file);
    void *socket = link->channel.socket;
    link->keyed =
        zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, pair.coordinator_key, KEY_TEXT_SIZE) == 0 &&
        zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, pair.public_key, KEY_TEXT_SIZE) == 0 &&
        zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, pair.secret_key, KEY_TEXT_SIZE) == 0;
    return link->keyed || error_errno(error, ERROR_FAILED, "this ZeroMQ cannot use CURVE keys");
}

static bool start(struct link *link, const char *endpoint, const char *key_file,
                  struct error *error) {
    bool local;
    if (!endpoint_check(endpoint, &local, error))
        return false;
    if (!local && !key_file)
        return error_set(error, ERROR_INPUT,
                         "%s is beyond loopback, so it needs --key FILE (see `tunefleet keygen`)",
                         endpoint);
    if (!channel_open(&link->channel, ZMQ_DEALER, error) ||
        (key_file && !use_key(link, key_file, error)))
        return false;
    channel_set(&link->channel, ZMQ_IMMEDIATE, 1);
    channel_set(&link->channel, ZMQ_IPV6, strchr(endpoint, '[') != NULL);
    channel_set(&link->channel, ZMQ_CONNECT_TIMEOUT, 5000);
    channel_set(&link->channel, ZMQ_RECONNECT_IVL, 25);
    channel_set(&link->channel, ZMQ_RECONNECT_IVL_MAX, local ? 100 : 1000);
    return zmq_connect(link->channel.socket, endpoint) == 0 ||
           error_errno(error, ERROR_INPUT, "cannot connect to %s", endpoint);
}

struct link *link_open(const char *endpoint, const char *key_file, struct error *error) {
    struct link *link = xcalloc(1, sizeof *link);
    if (start(link, endpoint, key_file, error))
        return link;
    link_close(link);
    return NULL;
}

void link_close(struct link *link) {
    if (link)
        channel_close(&link->channel);
    free(link);
}

zmq_pollitem_t link_poll_item(const struct link *link) {
    return (zmq_pollitem_t){.socket = link->channel.socket, .events = ZMQ_POLLIN};
}

bool link_receive(struct link *link, struct message *message) {
    for (zmq_msg_t frame; channel_receive(&link->channel, &frame);) {
        struct error error;
        bool ok = message_decode(message, zmq_msg_data(&frame), zmq_msg_size(&frame), &error);
        zmq_msg_close(&frame);
        if (ok)
            return true;
        log_warning("from the coordinator: %s", error.message);
    }
    return false;
}

bool link_send(struct link *link, Wire__Envelope *envelope) {
    return channel_send(&link->channel, NULL, envelope);
}

const char *link_denial(struct link *link) {
    uint32_t detail;
    for (int event; (event = channel_next_handshake(&link->channel, &detail));) {
        link->hang_ups +=
            !link->admitted && event == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL && detail != EAGAIN;
        if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
            link->admitted = true, link->hang_ups = 0, link->denial = NULL;
        else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
            link->denial = "this key is not on the coordinator's allow-list, or was revoked";
        else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL ||
                 link->hang_ups >= HANG_UPS_THAT_MEAN_NO)
            link->denial =
                link->keyed
                    ? "this key was not made for that coordinator, or it runs without --keys"
                    : "the coordinator needs a key: give --key FILE";
    }
    return link->denial;
}
