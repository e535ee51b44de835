/* The client's end of the transport. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "proto/channel.h"
#include "proto/keys.h"

#include <glib.h>
#include <math.h>

/* ZeroMQ reconnects by itself, but gives up for good after a reply that it cannot read, and looks
 * a name up in one address family only. In those cases the link starts over with a new socket. */
static const double RENEW_AFTER_SECONDS = 0.5;

struct link {
    struct channel channel;
    void *monitor; /* reports how the socket's connections fare */
    char *endpoint;
    struct key_pair key;
    bool keyed, local;
    bool named; /* the host is a name, which may have addresses of either family */
    bool ipv6;
    bool admitted; /* on the present connection */
    double renew_at;
    unsigned sockets_made;
    const char *denial;
};

static bool use_key(struct link *link, struct error *error) {
    void *socket = link->channel.socket;
    const struct key_pair *key = &link->key;
    return (zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->coordinator_key, KEY_TEXT_SIZE) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->public_key, KEY_TEXT_SIZE) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->secret_key, KEY_TEXT_SIZE) == 0) ||
           error_errno(error, ERROR_FAILED, "this ZeroMQ cannot use CURVE keys");
}

static bool start_monitor(struct link *link, struct error *error) {
    const int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                       ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL;
    g_autofree char *endpoint = xasprintf("inproc://monitor-%u", link->sockets_made++);
    link->monitor = zmq_socket(link->channel.context, ZMQ_PAIR);
    /* A full monitor queue would block ZeroMQ's I/O thread. */
    return (link->monitor &&
            zmq_setsockopt(link->monitor, ZMQ_RCVHWM, &(int){0}, sizeof(int)) == 0 &&
            zmq_socket_monitor(link->channel.socket, endpoint, events) == 0 &&
            zmq_connect(link->monitor, endpoint) == 0) ||
           error_errno(error, ERROR_FAILED, "cannot start ZeroMQ");
}

static void stop_monitor(struct link *link) {
    if (link->channel.socket)
        zmq_socket_monitor(link->channel.socket, NULL, 0);
    g_clear_pointer(&link->monitor, zmq_close);
}

static bool connect_anew(struct link *link, struct error *error) {
    struct channel *channel = &link->channel;
    stop_monitor(link);
    link->admitted = false;
    if (!channel_open(channel, ZMQ_DEALER, error) || !start_monitor(link, error) ||
        (link->keyed && !use_key(link, error)))
        return false;
    channel_set(channel, ZMQ_IMMEDIATE, 1);
    channel_set(channel, ZMQ_IPV6, link->ipv6);
    channel_set(channel, ZMQ_CONNECT_TIMEOUT, 5000);
    channel_set(channel, ZMQ_RECONNECT_IVL, 25);
    channel_set(channel, ZMQ_RECONNECT_IVL_MAX, link->local ? 100 : 1000);
    channel_set(channel, ZMQ_TCP_KEEPALIVE, 1);
    channel_set(channel, ZMQ_TCP_KEEPALIVE_IDLE, TCP_SILENCE_SECONDS);
    channel_set(channel, ZMQ_TCP_KEEPALIVE_INTVL, TCP_SILENCE_SECONDS / 4);
    channel_set(channel, ZMQ_TCP_MAXRT, 1000 * TCP_SILENCE_SECONDS);
    return zmq_connect(channel->socket, link->endpoint) == 0 ||
           error_errno(error, ERROR_INPUT, "cannot connect to %s", link->endpoint);
}

void link_renew(struct link *link) {
    struct error ignored; /* the first socket has shown that the settings are good */
    link->ipv6 ^= link->named;
    link->renew_at = connect_anew(link, &ignored) ? INFINITY : clock_now() + RENEW_AFTER_SECONDS;
}

/* Only the coordinator's own word is a denial. A hang-up or a foreign reply may come from a tunnel
 * or a load balancer, for as long as the coordinator is away. */
static void take_event(struct link *link, int event, uint32_t detail) {
    static const char other_coordinator[] =
        "this key was not made for that coordinator, or it runs without --keys";
    switch (event) {
    case ZMQ_EVENT_CONNECTED:
        link->renew_at = clock_now() + HANDSHAKE_SECONDS;
        break;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        link->admitted = true, link->denial = NULL, link->renew_at = INFINITY;
        break;
    case ZMQ_EVENT_DISCONNECTED:
        link->admitted = false, link->renew_at = clock_now() + RENEW_AFTER_SECONDS;
        break;
    case ZMQ_EVENT_CONNECT_RETRIED:
        link->renew_at =
            link->named ? fmin(link->renew_at, clock_now() + RENEW_AFTER_SECONDS) : INFINITY;
        break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        link->denial = detail == ZAP_WRONG_COORDINATOR
                           ? other_coordinator
                           : "this key is not on the coordinator's allow-list, or was revoked";
        break;
    default:
        if (detail == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH)
            link->denial =
                link->keyed ? other_coordinator : "the coordinator needs a key: give --key FILE";
    }
}

/* An event is a frame with its number and a detail, and then a frame with an address. */
static void follow_events(struct link *link) {
    for (char record[6], address[1];
         zmq_recv(link->monitor, record, sizeof record, ZMQ_DONTWAIT) == sizeof record;) {
        uint16_t event;
        uint32_t detail;
        TEMP_FAILURE_RETRY(zmq_recv(link->monitor, address, sizeof address, 0));
        memcpy(&event, record, sizeof event);
        memcpy(&detail, record + sizeof event, sizeof detail);
        take_event(link, event, detail);
    }
    if (clock_now() >= link->renew_at)
        link_renew(link);
}

static bool start(struct link *link, const char *key_file, struct error *error) {
    const char *endpoint = link->endpoint;
    if (!endpoint_check(endpoint, &link->local, error))
        return false;
    if (!link->local && !key_file)
        return error_set(error, ERROR_INPUT,
                         "%s is beyond loopback, so it needs --key FILE (see `tunefleet keygen`)",
                         endpoint);
    if (key_file && !key_read(key_file, &link->key, error))
        return false;
    if (key_file && !link->key.coordinator_key[0])
        return error_set(error, ERROR_INPUT,
                         "%s is the coordinator's own key; use a worker's or an operator's",
                         key_file);
    g_autofree char *host = endpoint_host(endpoint);
    link->ipv6 = host && strchr(host, '[');
    link->named = host && !link->ipv6 && !g_hostname_is_ip_address(host);
    return connect_anew(link, error);
}

struct link *link_open(const char *endpoint, const char *key_file, struct error *error) {
    struct link *link = xcalloc(1, sizeof *link);
    *link = (struct link){.endpoint = xstrdup(endpoint), .keyed = key_file, .renew_at = INFINITY};
    if (start(link, key_file, error))
        return link;
    link_close(link);
    return NULL;
}

void link_close(struct link *link) {
    if (!link)
        return;
    stop_monitor(link);
    channel_close(&link->channel);
    free(link->endpoint);
    free(link);
}

zmq_pollitem_t link_poll_item(const struct link *link) {
    return (zmq_pollitem_t){.socket = link->channel.socket, .fd = -1, .events = ZMQ_POLLIN};
}

bool link_receive(struct link *link, struct message *message) {
    for (zmq_msg_t frame; channel_receive(&link->channel, &frame);) {
        /* ZeroMQ takes any foreign bytes for its oldest protocol, which has no handshake and no
         * keys. Only a handshake gives a frame this property. */
        bool genuine = zmq_msg_gets(&frame, "Socket-Type");
        struct error error;
        bool ok =
            genuine && message_decode(message, zmq_msg_data(&frame), zmq_msg_size(&frame), &error);
        zmq_msg_close(&frame);
        if (ok)
            return true;
        if (genuine)
            log_warning("from the coordinator: %s", error.message);
    }
    return false;
}

bool link_send(struct link *link, Wire__Envelope *envelope) {
    follow_events(link);
    return link->admitted && channel_send(&link->channel, NULL, envelope);
}

const char *link_denial(struct link *link) {
    follow_events(link);
    return link->denial;
}
