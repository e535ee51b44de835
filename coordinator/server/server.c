#include "coordinator/server/server.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "coordinator/server/scheduler.h"
#include "coordinator/service/service.h"
#include "db/queue.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Waiting messages are read for at most this long, and share one commit. */
static const double BATCH_SECONDS = 0.05;
static const double RETRY_SECONDS = 0.25, MAX_RETRY_SECONDS = 4;
/* After serving for this long, the next failure counts as a first one again. */
static const double RECOVERED_SECONDS = 10;
/* The last coordinator may take a moment to notice that it has lost the lock, and the port. */
static const double BIND_PATIENCE_SECONDS = 3;
static const double DRAIN_SECONDS = 20;

struct server {
    const struct server_settings *settings;
    struct db *db;
    struct listener *listener;   /* open unless another coordinator has the lock */
    struct scheduler *scheduler; /* NULL while standing by, and during an outage */
    struct error trouble;        /* why there is no scheduler */
};

static json_t *run_request(struct server *server, const struct message *message,
                           struct error *error) {
    const Wire__Request *request = message->envelope->request;
    if (!server->scheduler) {
        error_set(error, ERROR_UNAVAILABLE, "the coordinator is waiting: %s",
                  server->trouble.message);
        return NULL;
    }
    json_t *arguments = json_parse(request->arguments_json, strlen(request->arguments_json), error);
    /* The command says who runs it, but only the key is known to be true. */
    g_autofree char *actor = g_strdup_printf(
        "%.255s (key %s)", json_get_string(arguments, "by", "unknown"), message->key_name);
    json_object_set_new(arguments, "by", json_text(actor));
    json_t *answer =
        arguments ? service_call(server->db, request->operation, arguments, error) : NULL;
    json_decref(arguments);
    return answer;
}

static void answer_request(struct server *server, const struct message *message) {
    const Wire__Request *request = message->envelope->request;
    struct error error = {0};
    json_t *answer = run_request(server, message, &error);
    if (answer &&
        text_is_choice(request->operation, "submit|cancel|pause|drain|rollback|import|promote"))
        log_info("%s by %s", request->operation, message->key_name);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.id = request->id;
    char *text = answer ? json_compact(answer) : NULL;
    if (text && strlen(text) + sizeof error.message < MESSAGE_MAX_BYTES) {
        reply.answer = text;
    } else {
        if (text)
            error_set(&error, ERROR_FAILED, "the answer is over the limit of %d MiB; use --db",
                      MESSAGE_MAX_BYTES >> 20);
        text_scrub(error.message, true);
        reply.error = error.message;
        reply.has_error_kind = true;
        reply.error_kind = error.kind;
    }
    Wire__Envelope envelope = WIRE__ENVELOPE__INIT;
    envelope.body_case = WIRE__ENVELOPE__BODY_REPLY;
    envelope.reply = &reply;
    listener_send(server->listener, &message->peer, &envelope);
    free(text);
    json_decref(answer);
}

/* Without a scheduler, workers get no answer, so they keep their results and send them again. */
static void receive_batch(struct server *server) {
    struct message message;
    for (double end = clock_now() + BATCH_SECONDS;
         clock_now() < end && listener_receive(server->listener, &message);) {
        if (message.envelope->body_case == WIRE__ENVELOPE__BODY_REQUEST)
            answer_request(server, &message);
        else if (server->scheduler)
            scheduler_receive(server->scheduler, &message);
        message_free(&message);
    }
}

static void wait_out(struct server *server, double seconds) {
    for (double end = clock_now() + seconds; clock_now() < end && !stop_signals_seen();) {
        if (server->listener) {
            listener_wait(server->listener, -1, end - clock_now());
            receive_batch(server);
        } else {
            clock_sleep(end - clock_now());
        }
    }
}

static bool open_listener(struct server *server, struct error *error) {
    const struct server_settings *settings = server->settings;
    double deadline = clock_now() + BIND_PATIENCE_SECONDS;
    while (!(server->listener = listener_open(settings->endpoint, settings->keys_folder, error))) {
        if (clock_now() > deadline || stop_signals_seen())
            return false;
        clock_sleep(RETRY_SECONDS);
    }
    return true;
}

/* Each new kind of trouble is logged once. */
static void note_trouble(struct server *server, enum log_level level, const struct error *error) {
    if (!text_equal(server->trouble.message, error->message))
        log_write(level, "%s", error->message);
    server->trouble = *error;
}

/* Tries once. Fails only for a database that waiting will not make usable. Closing the connection
 * releases the lock. */
static bool take_lock(struct server *server, bool *taken, struct error *error) {
    *taken = false;
    if ((!server->db && !(server->db = db_open(server->settings->database, error))) ||
        !db_queue_try_lock(server->db, taken, error)) {
        db_close(server->db);
        server->db = NULL;
        if (error->kind == ERROR_INPUT)
            return false;
        note_trouble(server, LOG_LEVEL_WARNING, error);
    } else if (!*taken) {
        error_set(error, ERROR_UNAVAILABLE,
                  "another coordinator has this database; waiting for it to end");
        note_trouble(server, LOG_LEVEL_INFO, error);
        listener_close(server->listener);
        server->listener = NULL;
    }
    return true;
}

/* True after a stop signal, once the leases are back or there is no more time for them. */
static bool may_stop(struct server *server, double *deadline) {
    if (!stop_signals_seen())
        return false;
    size_t leases = scheduler_drain(server->scheduler);
    if (isinf(*deadline) && !stop_signals_urgent()) {
        log_info("draining: waiting for %zu task%s", leases, text_plural(leases));
        *deadline = clock_now() + DRAIN_SECONDS;
    }
    return leases == 0 || stop_signals_urgent() || clock_now() > *deadline;
}

static bool serve(struct server *server, struct error *error) {
    server->scheduler =
        scheduler_start(server->db, server->listener, server->settings->lease_seconds, error);
    if (!server->scheduler)
        return false;
    log_info("listening on %s", listener_endpoint(server->listener));
    server->trouble = (struct error){0};
    double deadline = INFINITY;
    bool ok;
    while ((ok = scheduler_advance(server->scheduler, error)) && !may_stop(server, &deadline)) {
        listener_wait(server->listener, db_socket(server->db),
                      scheduler_idle_seconds(server->scheduler));
        receive_batch(server);
    }
    ok = ok && scheduler_stop(server->scheduler, error);
    scheduler_free(server->scheduler);
    server->scheduler = NULL;
    return ok;
}

bool server_run(const struct server_settings *settings, struct error *error) {
    struct server server = {settings};
    bool ok = true;
    for (double pause = RETRY_SECONDS; ok && !stop_signals_seen();) {
        bool taken;
        if (!(ok = take_lock(&server, &taken, error)))
            break;
        if (!taken) {
            wait_out(&server, RETRY_SECONDS);
        } else if ((ok = server.listener || open_listener(&server, error))) {
            struct error fault;
            double began = clock_now();
            if (serve(&server, &fault))
                break;
            db_close(server.db);
            server.db = NULL;
            pause = clock_now() - began > RECOVERED_SECONDS ? RETRY_SECONDS : pause;
            /* An outage is retried for ever. Any other fault ends us once it has repeated. */
            if (!(ok = fault.kind == ERROR_UNAVAILABLE || pause < MAX_RETRY_SECONDS)) {
                error_set(error, ERROR_FAILED, "%s", fault.message);
                break;
            }
            note_trouble(&server, LOG_LEVEL_WARNING, &fault);
            wait_out(&server, pause);
            pause = fmin(2 * pause, MAX_RETRY_SECONDS);
        }
    }
    listener_close(server.listener);
    db_close(server.db);
    return ok;
}
