#include "cli/session.h"

#include "cli/scope.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "coordinator/service/service.h"
#include "db/embedded.h"
#include "proto/transport.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double CONNECT_SECONDS = 10, ANSWER_SECONDS = 60, QUIET_SECONDS = 2;

struct session {
    const struct options *options;
    struct link *link;
    uint64_t last_request;
    bool told_of_wait;
    struct embedded *embedded;
    const char *uri;
    struct db *db;
};

char *session_state_folder(const struct options *options) {
    const char *given = options_text(options, "state");
    if (!given || *given == '/')
        return given ? xstrdup(given) : paths_default_state();
    char *here = getcwd(NULL, 0), *path = xasprintf("%s/%s", here ? here : ".", given);
    free(here);
    return path;
}

struct session *session_open_database(const struct options *options, struct error *error) {
    struct session *session = xcalloc(1, sizeof *session);
    session->options = options;
    session->uri = options_text(options, "db");
    if (!session->uri) {
        char *state = session_state_folder(options);
        session->embedded = embedded_acquire(state, error);
        session->uri = session->embedded ? embedded_uri(session->embedded) : NULL;
        free(state);
    }
    if (!session->uri || !(session->db = db_open(session->uri, error))) {
        session_close(session);
        return NULL;
    }
    if (db_is_standby(session->db))
        log_warning("The database is a standby: it takes no changes, and may lack the latest.");
    return session;
}

static struct session *open_any(const struct options *options, struct error *error) {
    const char *endpoint = options_text(options, "coordinator");
    if (options_typed(options, endpoint ? "db" : "key"))
        log_warning(endpoint ? "--db is ignored: the coordinator has its own database"
                             : "--key is ignored without --coordinator");
    if (!endpoint)
        return session_open_database(options, error);
    struct link *link = link_open(endpoint, options_text(options, "key"), error);
    if (!link)
        return NULL;
    struct session *session = xcalloc(1, sizeof *session);
    *session = (struct session){.options = options, .link = link};
    return session;
}

struct session *session_open(const struct options *options, struct error *error) {
    struct session *session = open_any(options, error);
    if (!session || scope_check_release(options, session, error))
        return session;
    session_close(session);
    return NULL;
}

void session_close(struct session *session) {
    if (!session)
        return;
    link_close(session->link);
    if (session->db)
        db_close(session->db);
    if (session->embedded)
        embedded_release(session->embedded);
    free(session);
}

const char *session_database(const struct session *session) {
    return session->uri;
}

/* Waits a moment for the coordinator. False when there is no point in waiting longer. */
static bool keep_waiting(struct session *session, double deadline, int signals_before,
                         struct error *error) {
    const char *endpoint = options_text(session->options, "coordinator");
    const char *denial = link_denial(session->link);
    if (denial)
        return error_set(error, ERROR_DENIED, "refused by %s: %s", endpoint, denial);
    if (clock_now() > deadline || stop_signals_seen() > signals_before)
        return error_set(error, ERROR_UNAVAILABLE,
                         "no answer from a coordinator at %s; is it running?", endpoint);
    zmq_pollitem_t item = link_poll_item(session->link);
    zmq_poll(&item, 1, 10);
    return true;
}

static json_t *read_reply(const Wire__Reply *reply, struct error *error) {
    if (reply->answer)
        return json_parse(reply->answer, strlen(reply->answer), error);
    bool known = reply->error_kind > ERROR_NONE && reply->error_kind <= ERROR_DENIED;
    error_set(error, known ? (enum error_kind)reply->error_kind : ERROR_FAILED, "%s",
              reply->error ? reply->error : "the coordinator gave no answer");
    return NULL;
}

static json_t *await_reply(struct session *session, int signals_before, struct error *error) {
    double deadline = clock_now() + ANSWER_SECONDS;
    json_t *answer = NULL;
    for (bool done = false; !done;) {
        struct message message;
        if (!link_receive(session->link, &message)) {
            done = !keep_waiting(session, deadline, signals_before, error);
            continue;
        }
        const Wire__Envelope *envelope = message.envelope;
        if (envelope->body_case == WIRE__ENVELOPE__BODY_REFUSAL) {
            done = true;
            error_set(error, ERROR_DENIED, "refused by the coordinator: %s",
                      envelope->refusal->reason);
        } else if (envelope->body_case == WIRE__ENVELOPE__BODY_REPLY &&
                   envelope->reply->id == session->last_request) {
            done = true;
            answer = read_reply(envelope->reply, error);
        }
        message_free(&message);
    }
    return answer;
}

static json_t *call_coordinator(struct session *session, const char *operation,
                                const json_t *arguments, struct error *error) {
    Wire__Request request = WIRE__REQUEST__INIT;
    request.id = ++session->last_request;
    request.operation = (char *)operation;
    request.arguments_json = json_compact(arguments);
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_REQUEST;
    envelope.request = &request;

    bool ok = wire__envelope__get_packed_size(&envelope) <= MESSAGE_MAX_BYTES ||
              error_set(error, ERROR_INPUT, "the request is over the limit of %d MiB",
                        MESSAGE_MAX_BYTES >> 20);
    int signals_before = stop_signals_seen();
    double start = clock_now();
    while (ok && !link_send(session->link, &envelope)) {
        ok = keep_waiting(session, start + CONNECT_SECONDS, signals_before, error);
        if (!session->told_of_wait && clock_now() > start + QUIET_SECONDS) {
            log_info("Waiting for the coordinator at %s.",
                     options_text(session->options, "coordinator"));
            session->told_of_wait = true;
        }
    }
    free(request.arguments_json);
    return ok ? await_reply(session, signals_before, error) : NULL;
}

static void add_flag(const struct session *session, const char *name, json_t *arguments) {
    const char *value = options_text(session->options, name);
    if (value && !json_object_get(arguments, name))
        json_object_set_new(arguments, name, json_text(value));
}

json_t *session_call(struct session *session, const char *operation, json_t *arguments,
                     struct error *error) {
    arguments = arguments ? arguments : json_object();
    add_flag(session, "channel", arguments);
    add_flag(session, "device", arguments);
    g_autofree char *actor = g_strdup_printf("%s@%s", g_get_user_name(), g_get_host_name());
    json_object_set_new(arguments, "by", json_text(actor));
    json_t *answer = session->link ? call_coordinator(session, operation, arguments, error)
                                   : service_call(session->db, operation, arguments, error);
    json_decref(arguments);
    return answer;
}

json_t *session_ask(const struct options *options, const char *operation, json_t *arguments,
                    struct error *error) {
    struct session *session = session_open(options, error);
    json_t *answer =
        session ? session_call(session, operation, json_incref(arguments), error) : NULL;
    json_decref(arguments);
    session_close(session);
    return answer;
}

bool session_show(const struct options *options, const char *operation, json_t *arguments,
                  void (*print)(const json_t *answer, const struct options *options),
                  struct error *error) {
    json_t *answer = session_ask(options, operation, arguments, error);
    if (answer && options_given(options, "json"))
        json_print(answer);
    else if (answer)
        print(answer, options);
    json_decref(answer);
    return answer;
}
