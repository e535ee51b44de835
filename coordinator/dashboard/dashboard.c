#include "coordinator/dashboard/dashboard.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/dashboard/access.h"
#include "coordinator/dashboard/address.h"
#include "coordinator/dashboard/api.h"
#include "coordinator/dashboard/assets.h"
#include "coordinator/dashboard/metrics.h"
#include "coordinator/dashboard/readers.h"
#include "coordinator/dashboard/visitors.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    IDLE_SECONDS = 30,
};

static const char *const every_reply[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
};

struct dashboard {
    struct dashboard_settings settings;
    struct address address;
    struct readers *readers;
    struct visitors visitors;
    struct MHD_Daemon *daemon;
};

struct question {
    const struct request *request; /* NULL: the metrics */
    struct reply *reply;
};

static bool ask(struct db *db, void *context, struct error *error) {
    const struct question *question = context;
    reply_clear(question->reply);
    return question->request ? api_answer(db, question->request, question->reply, error)
                             : metrics_answer(db, question->reply, error);
}

/* The reader's BEGIN is the whole check. */
static bool ask_nothing(struct db *db, void *context, struct error *error) {
    (void)db, (void)context, (void)error;
    return true;
}

static void answer_from_database(struct dashboard *dashboard, const struct request *request,
                                 struct reply *reply) {
    struct error error;
    if (readers_run(dashboard->readers, ask, &(struct question){request, reply}, &error))
        return;
    bool our_fault = error.kind == ERROR_FAILED;
    if (our_fault)
        log_error("%s: %s", request ? request->route->path : "metrics", error.message);
    reply_error(reply, our_fault ? STATUS_FAULT : STATUS_UNAVAILABLE, NULL, "%s", error.message);
}

/* Anyone may ask, so the answer does not say where the database is. */
static void answer_health(struct dashboard *dashboard, struct reply *reply) {
    struct error error;
    json_t *health = json_pack("{ss}", "status", "ok");
    if (readers_run(dashboard->readers, ask_nothing, NULL, &error))
        reply_json(reply, health);
    else
        reply_error(reply, STATUS_UNAVAILABLE, NULL, "the database does not answer");
    json_decref(health);
}

static void answer_granted(struct dashboard *dashboard, struct MHD_Connection *connection,
                           const char *path, struct reply *reply) {
    static const char api[] = "/api/v1/";
    visitors_welcome(&dashboard->visitors, connection);
    if (text_equal(path, "/metrics")) {
        answer_from_database(dashboard, NULL, reply);
    } else if (text_equal(path, "/api/v1") || text_equal(path, api)) {
        api_describe(reply);
    } else if (text_starts_with(path, api)) {
        struct request request;
        if (request_read(&request, path + strlen(api), connection, reply))
            answer_from_database(dashboard, &request, reply);
        request_clear(&request);
    } else {
        assets_answer(
            path, MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "If-None-Match"), reply);
    }
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply *reply) {
    const char *const headers[][2] = {
        {"Content-Type", reply->type},
        {"Content-Disposition", reply->disposition},
        {"ETag", *reply->etag ? reply->etag : NULL},
        {"Cache-Control", *reply->etag ? "no-cache" : "no-store"},
        {"WWW-Authenticate", reply->status == STATUS_NO_TOKEN ? "Basic realm=\"tunefleet\"" : NULL},
        {"Allow", reply->status == STATUS_BAD_METHOD ? "GET, HEAD" : NULL},
        {"Retry-After", reply->status == STATUS_UNAVAILABLE ? "2" : NULL},
    };
    struct MHD_Response *response = MHD_create_response_from_buffer(
        reply->body.length, reply->body.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    for (size_t i = 0; i < ARRAY_LENGTH(every_reply); i++)
        MHD_add_response_header(response, every_reply[i][0], every_reply[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_length, void **begun) {
    (void)version, (void)upload;
    struct dashboard *dashboard = context;
    bool reads = text_is_choice(method, "GET|HEAD");
    /* An answer to the first call, before the request has ended, would close the connection. */
    if (reads && !*begun) {
        *begun = dashboard;
        return MHD_YES;
    }
    if (*upload_length > 0)
        return MHD_NO;
    struct reply reply = {0};
    if (!reads)
        reply_error(&reply, STATUS_BAD_METHOD, NULL, "the dashboard only reads: use GET");
    else if (text_equal(path, "/healthz"))
        answer_health(dashboard, &reply);
    else if (access_granted(&dashboard->settings, dashboard->address.loopback, connection, &reply))
        answer_granted(dashboard, connection, path, &reply);
    enum MHD_Result result = send_reply(connection, &reply);
    reply_clear(&reply);
    return result;
}

struct dashboard *dashboard_new(const struct dashboard_settings *settings, struct error *error) {
    if (settings->token && !access_check_token(settings->token, error))
        return NULL;
    struct dashboard *dashboard = xcalloc(1, sizeof *dashboard);
    dashboard->settings = *settings;
    dashboard->readers = readers_new();
    if (address_listen(&dashboard->address, settings->listen, settings->token != NULL, error))
        return dashboard;
    dashboard_free(dashboard);
    return NULL;
}

bool dashboard_serve(struct dashboard *dashboard, const char *database, struct error *error) {
    readers_aim(dashboard->readers, database);
    if (!readers_run(dashboard->readers, ask_nothing, NULL, error) &&
        error->kind != ERROR_UNAVAILABLE)
        return false;
    if (dashboard->daemon)
        return true;
    dashboard->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        handle, dashboard, MHD_OPTION_LISTEN_SOCKET, dashboard->address.socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)VISITOR_MAX_CONNECTIONS,
        MHD_OPTION_NOTIFY_CONNECTION, visitors_notify, &dashboard->visitors,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    return dashboard->daemon || error_set(error, ERROR_FAILED, "cannot start the HTTP server");
}

bool dashboard_lost_database(const struct dashboard *dashboard) {
    return readers_cut_off(dashboard->readers);
}

const char *dashboard_url(const struct dashboard *dashboard) {
    return dashboard->address.url;
}

void dashboard_free(struct dashboard *dashboard) {
    if (!dashboard)
        return;
    if (dashboard->daemon)
        MHD_stop_daemon(dashboard->daemon);
    else if (dashboard->address.socket >= 0)
        close(dashboard->address.socket);
    readers_free(dashboard->readers);
    free(dashboard->address.url);
    free(dashboard);
}
