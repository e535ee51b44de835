/* The coordinator's end of the transport, and who may say what to it. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "proto/channel.h"
#include "proto/gate.h"
#include "proto/keys.h"
#include "proto/port.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ZAP_FRAMES = 7,
    ZAP_FRAME_BYTES = 256
};

struct listener {
    struct port port;
    struct gate *gate;
    char *inner_endpoint; /* where the gate finds the channel */
    struct channel channel;
    char *keys_folder;
    void *authenticator; /* answers ZeroMQ's ZAP requests; NULL without keys */
    json_t *allowed;
    double allowed_read_at;
    bool allowed_stale; /* the last attempt to read the list failed */
};

bool listener_check(const char *endpoint, const char *keys_folder, struct error *error) {
    bool local;
    struct key_pair pair;
    if (!endpoint_check(endpoint, &local, error) || !port_check(endpoint, error))
        return false;
    if (!keys_folder)
        return local || error_set(error, ERROR_INPUT,
                                  "%s is beyond loopback, so it needs --keys DIR; "
                                  "`tunefleet keygen --keys DIR` makes them",
                                  endpoint);
    if (!keys_read_coordinator(keys_folder, &pair, error))
        return false;
    json_t *allowed = keys_read_allowed(keys_folder);
    size_t count = json_object_size(allowed);
    json_decref(allowed);
    return count > 0 || error_set(error, ERROR_INPUT,
                                  "%s allows no key; add one with `tunefleet keygen --worker NAME`",
                                  keys_folder);
}

/* CURVE without a ZAP handler admits anyone, so the handler is bound before the socket. */
static bool require_keys(struct listener *listener, struct error *error) {
    static const char domain[] = "tunefleet";
    struct key_pair pair;
    if (!keys_read_coordinator(listener->keys_folder, &pair, error))
        return false;
    void *socket = listener->channel.socket;
    const int yes = 1, none = 0;
    listener->authenticator = zmq_socket(listener->channel.context, ZMQ_REP);
    return (zmq_setsockopt(listener->authenticator, ZMQ_LINGER, &none, sizeof none) == 0 &&
            zmq_bind(listener->authenticator, "inproc://zeromq.zap.01") == 0 &&
            zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, strlen(domain)) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_SERVER, &yes, sizeof yes) == 0 &&
            zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, pair.secret_key, KEY_TEXT_SIZE) == 0) ||
           error_errno(error, ERROR_FAILED, "this ZeroMQ cannot use CURVE keys");
}

/* A list that cannot be read just now has revoked nobody, so the last one stands. */
static const json_t *find_key(struct listener *listener, const char *key, double max_age) {
    if (clock_now() - listener->allowed_read_at >= max_age) {
        json_t *allowed = keys_read_allowed(listener->keys_folder);
        if (allowed) {
            json_decref(listener->allowed);
            listener->allowed = allowed;
        }
        listener->allowed_stale = !allowed;
        listener->allowed_read_at = clock_now();
    }
    return key ? json_object_get(listener->allowed, key) : NULL;
}

/* Any local user could find an abstract socket, so ZeroMQ accepts this process alone on it. */
static bool open_gate(struct listener *listener, struct error *error) {
    g_autofree char *name = g_uuid_string_random();
    listener->inner_endpoint = xasprintf("ipc://@tunefleet-%s", name);
    void *socket = listener->channel.socket;
    channel_set(&listener->channel, ZMQ_ROUTER_MANDATORY, 1);
    channel_set(&listener->channel, ZMQ_BACKLOG, 4096);
    channel_set(&listener->channel, ZMQ_HANDSHAKE_IVL, 0); /* the gate keeps the time */
    if (zmq_setsockopt(socket, ZMQ_IPC_FILTER_PID, &(pid_t){getpid()}, sizeof(pid_t)) != 0 ||
        zmq_bind(socket, listener->inner_endpoint) != 0)
        return error_errno(error, ERROR_FAILED, "cannot start ZeroMQ");
    if (listener->keys_folder)
        find_key(listener, NULL, 0);
    listener->gate = gate_open(listener->port.socket, listener->inner_endpoint + strlen("ipc://"),
                               listener->keys_folder, error);
    return listener->gate;
}

struct listener *listener_open(const char *endpoint, const char *keys_folder, struct error *error) {
    struct listener *listener = xcalloc(1, sizeof *listener);
    listener->port.socket = -1;
    listener->keys_folder = xstrdup(keys_folder);
    if (listener_check(endpoint, keys_folder, error) &&
        port_open(&listener->port, endpoint, error) &&
        channel_open(&listener->channel, ZMQ_ROUTER, error) &&
        (!keys_folder || require_keys(listener, error)) && open_gate(listener, error))
        return listener;
    listener_close(listener);
    return NULL;
}

void listener_close(struct listener *listener) {
    if (!listener)
        return;
    gate_expect_close(listener->gate);
    if (listener->authenticator)
        zmq_close(listener->authenticator);
    channel_close(&listener->channel);
    gate_close(listener->gate);
    port_close(&listener->port);
    free(listener->inner_endpoint);
    json_decref(listener->allowed);
    free(listener->keys_folder);
    free(listener);
}

const char *listener_endpoint(const struct listener *listener) {
    return listener->port.endpoint;
}

/* A ZAP request is: version, id, domain, address, routing id, mechanism, key. */
static bool authenticate_one(struct listener *listener) {
    char frames[ZAP_FRAMES + 1][ZAP_FRAME_BYTES] = {{0}};
    int key_length = 0, more = 1;
    for (size_t i = 0, size = sizeof more; more; i += i < ZAP_FRAMES) {
        int length = TEMP_FAILURE_RETRY(
            zmq_recv(listener->authenticator, frames[i], ZAP_FRAME_BYTES - 1, ZMQ_DONTWAIT));
        if (length < 0)
            return false;
        key_length = i == 6 ? length : key_length;
        zmq_getsockopt(listener->authenticator, ZMQ_RCVMORE, &more, &size);
    }
    char key[KEY_TEXT_SIZE] = "";
    if (text_equal(frames[5], "CURVE") && key_length == 32)
        zmq_z85_encode(key, (uint8_t *)frames[6], 32);
    bool known = find_key(listener, key, 1) || find_key(listener, key, 0);
    /* With 300, "try again", ZeroMQ gives the client no verdict. */
    const char *status = known ? "200" : listener->allowed_stale ? "300" : "400";
    const char *reply[] = {"1.0", frames[1], status, "", known ? key : "", ""};
    for (size_t i = 0; i < ARRAY_LENGTH(reply); i++)
        TEMP_FAILURE_RETRY(zmq_send(listener->authenticator, reply[i], strlen(reply[i]),
                                    i + 1 < ARRAY_LENGTH(reply) ? ZMQ_SNDMORE : 0));
    return true;
}

void listener_wait(struct listener *listener, int fd, double seconds) {
    zmq_pollitem_t items[3] = {{listener->channel.socket, 0, ZMQ_POLLIN, 0}};
    int count = 1;
    if (listener->authenticator)
        items[count++] = (zmq_pollitem_t){listener->authenticator, 0, ZMQ_POLLIN, 0};
    if (fd >= 0)
        items[count++] = (zmq_pollitem_t){NULL, fd, ZMQ_POLLIN, 0};
    zmq_poll(items, count, (long)ceil(fmax(seconds, 0) * 1000));
    while (listener->authenticator && authenticate_one(listener))
        continue;
}

/* Who may send it: "worker", "operator", or nobody. */
static const char *role_needed(const Wire__Envelope *envelope) {
    if (envelope->body_case < WIRE__ENVELOPE__BODY_PULSE)
        return "worker";
    return envelope->body_case == WIRE__ENVELOPE__BODY_REQUEST ? "operator" : NULL;
}

static bool admit(struct listener *listener, zmq_msg_t *frame, struct message *message,
                  const char **name, struct error *error) {
    const json_t *holder = NULL;
    if (listener->keys_folder) {
        holder = find_key(listener, zmq_msg_gets(frame, "User-Id"), 1);
        *name = json_get_string(holder, "name", "a revoked key");
        if (!holder)
            return error_set(error, ERROR_DENIED, "this key was revoked");
    }
    if (!message_decode(message, zmq_msg_data(frame), zmq_msg_size(frame), error))
        return false;
    const char *needed = role_needed(message->envelope);
    if (needed && (!holder || text_equal(needed, json_get_string(holder, "role", NULL))))
        return true;
    if (!needed)
        error_set(error, ERROR_INPUT, "only a coordinator sends such a message");
    else if (message->envelope->body_case == WIRE__ENVELOPE__BODY_REQUEST)
        error_set(error, ERROR_DENIED, "\"%.64s\" needs an operator's key, and this is a worker's",
                  message->envelope->request->operation);
    else
        error_set(error, ERROR_DENIED, "a worker needs a worker's key, and this is an operator's");
    message_free(message);
    return false;
}

bool listener_receive(struct listener *listener, struct message *message) {
    for (;;) {
        struct peer peer;
        zmq_msg_t frame;
        int length = zmq_recv(listener->channel.socket, peer.id, sizeof peer.id, ZMQ_DONTWAIT);
        if (length < 0 || !channel_receive(&listener->channel, &frame))
            return false;
        peer.length = (uint8_t)length;

        struct error error;
        const char *name = "local";
        bool admitted = admit(listener, &frame, message, &name, &error);
        zmq_msg_close(&frame);
        if (admitted) {
            message->peer = peer;
            snprintf(message->key_name, sizeof message->key_name, "%s", name);
            return true;
        }
        gate_log_refusal(name, error.message);
        text_scrub(error.message, false);
        Wire__Refusal refusal = WIRE__REFUSAL__INIT;
        Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
        refusal.reason = error.message;
        envelope.body_case = WIRE__ENVELOPE__BODY_REFUSAL;
        envelope.refusal = &refusal;
        listener_send(listener, &peer, &envelope);
    }
}

bool listener_send(struct listener *listener, const struct peer *peer, Wire__Envelope *envelope) {
    return channel_send(&listener->channel, peer, envelope);
}
