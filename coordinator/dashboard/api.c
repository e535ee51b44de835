#include "coordinator/dashboard/api.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/version.h"
#include "common/release/release.h"
#include "coordinator/dashboard/archive.h"
#include "coordinator/dashboard/csv.h"
#include "coordinator/dashboard/parameters.h"
#include "coordinator/release/coverage.h"
#include "coordinator/release/devices.h"
#include "coordinator/release/verdicts.h"
#include "coordinator/release/view.h"
#include "db/dashboard/queries.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Each model's entries are read whole. */
    MODELS_PER_PAGE = 5
};

void api_describe(struct reply *reply) {
    json_t *list = json_array();
    for (const struct route *route = routes; route->path; route++) {
        json_t *parameters = json_array();
        char *names = route_parameters(route), *rest = NULL;
        for (char *name = strtok_r(names, "|", &rest); name; name = strtok_r(NULL, "|", &rest))
            json_array_append_new(parameters, json_string(name));
        free(names);
        json_array_append_new(
            list, json_pack("{ss+ so}", "path", "/api/v1/", route->path, "parameters", parameters));
    }
    json_t *index = json_pack("{ss so}", "version", TUNEFLEET_VERSION, "routes", list);
    reply_json(reply, index);
    json_decref(index);
}

static bool add_stale_environments(struct db *db, json_t *arguments, struct error *error) {
    struct arena arena = {0};
    size_t count = 0;
    const struct release_environment *environments =
        release_environments(db, json_get_int(arguments, "release", 0), &arena, &count, error);
    json_t *stale = json_object();
    for (size_t i = 0; i < count; i++)
        if (environments[i].stale)
            json_set_by_id(stale, environments[i].id, json_text(environments[i].stale));
    json_object_set_new(arguments, "stale", stale);
    arena_clear(&arena);
    return environments;
}

static void name_download(const struct request *request, const char *type, const char *extension,
                          struct reply *reply) {
    char *name = xasprintf("tunefleet-%s.%s", request->path, extension);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '-';
    reply_download(reply, type, name);
    free(name);
}

static bool answer_list(struct db *db, const struct request *request, struct reply *reply,
                        struct error *error) {
    const struct route *route = request->route;
    json_t *page = db_dashboard_page(db, route->query, request->arguments, error);
    if (!page)
        return false;
    json_t *items = json_object_get(page, "items");
    for (size_t i = 0; route->finish_item && i < json_array_size(items); i++)
        route->finish_item(json_array_get(items, i));
    long long left = json_get_int(page, "total", 0) - json_get_int(page, "offset", 0);
    if (!request->as_csv) {
        reply_json(reply, page);
    } else if (request->wants_all && left > CSV_MAX_ROWS) {
        reply_error(reply, STATUS_BAD_REQUEST, "limit",
                    "%lld rows are more than the %d of one CSV: give limit and offset", left,
                    CSV_MAX_ROWS);
    } else {
        csv_add_rows(&reply->body, items);
        name_download(request, "text/csv; charset=utf-8", "csv", reply);
    }
    json_decref(page);
    return true;
}

static bool answer_rows(const struct request *request, const json_t *rows, struct reply *reply,
                        struct error *error) {
    const json_t *first = json_array_get(rows, 0);
    if (!first) {
        reply_error(reply, STATUS_NOT_FOUND, NULL, "the release has no such file");
    } else if (request->route->kind == ROUTE_OBJECT || request->route->kind == ROUTE_RELEASE) {
        reply_json(reply, first);
    } else if (request->route->kind == ROUTE_FILE) {
        text_printf(&reply->body, "%s", json_get_string(first, "content", ""));
        reply_download(reply, "application/json", json_get_string(first, "name", ""));
    } else {
        name_download(request, "application/zip", "zip", reply);
        return archive_add_files(&reply->body, rows, error);
    }
    return true;
}

static bool answer_verdicts(struct db *db, const json_t *arguments, struct reply *reply,
                            struct error *error) {
    json_t *verdicts = release_verdicts(db, json_get_int(arguments, "release", 0),
                                        json_get_string(arguments, "model", NULL),
                                        json_get_int(arguments, "tp", 0), error);
    if (!verdicts)
        return false;
    reply_json(reply, verdicts);
    json_decref(verdicts);
    return true;
}

static json_t *coverage_of(struct db *db, const json_t *arguments, struct error *error) {
    struct model_page page = {json_get_string(arguments, "model", NULL),
                              json_get_int(arguments, "tp", 0), MODELS_PER_PAGE,
                              json_get_int(arguments, "offset", 0)};
    json_t *answer = release_coverage(db, json_get_int(arguments, "release", 0), &page,
                                      json_get_string(arguments, "kernel", NULL), error);
    json_object_update_new(answer, json_pack("{sI sI}", "limit", (json_int_t)page.limit, "offset",
                                             (json_int_t)page.offset));
    return answer;
}

static bool answer_coverage(struct db *db, const json_t *arguments, struct reply *reply,
                            struct error *error) {
    json_t *coverage = coverage_of(db, arguments, error);
    if (coverage)
        reply_json(reply, coverage);
    json_decref(coverage);
    return coverage;
}

/* A model also misses the batch sizes that no campaign has asked for. */
static bool add_gaps(struct db *db, const json_t *arguments, json_t *release, struct error *error) {
    json_t *coverage = coverage_of(db, arguments, error), *model;
    json_int_t missing = 0;
    size_t i;
    json_array_foreach (json_object_get(coverage, "items"), i, model)
        missing += json_get_int(model, "missing", 0);
    if (missing > json_get_int(release, "missing", 0))
        json_object_set_new(release, "missing", json_integer(missing));
    json_decref(coverage);
    return coverage;
}

/* Leaves a refusal in `reply`, and the release 0, if there is none or it is unclear which. */
static bool find_current(struct db *db, const struct request *request, int64_t *release,
                         struct reply *reply, struct error *error) {
    const char *channel = json_get_string(request->arguments, "channel", DEFAULT_CHANNEL);
    if (!devices_release(db, json_get_string(request->arguments, "device", NULL), channel, release,
                         error)) {
        *release = 0;
        return error->kind == ERROR_INPUT &&
               !reply_error(reply, STATUS_BAD_REQUEST, "device", "%s", error->message);
    }
    if (!*release)
        reply_error(reply, STATUS_NOT_FOUND, NULL, "channel \"%s\" has no release", channel);
    json_object_set_new(request->subjects, "release", json_integer(*release));
    json_object_set_new(request->arguments, "release", json_integer(*release));
    return true;
}

bool api_answer(struct db *db, const struct request *request, struct reply *reply,
                struct error *error) {
    int64_t current = 0;
    if (request->of_current && !find_current(db, request, &current, reply, error))
        return false;
    if (request->of_current && !current)
        return true;
    json_t *unknown = db_dashboard_rows(db, "unknown", request->subjects, error);
    if (!unknown)
        return false;
    bool found = json_array_size(unknown) == 0 ||
                 reply_error(reply, STATUS_NOT_FOUND, NULL, "there is no %s",
                             json_get_string(json_array_get(unknown, 0), "name", ""));
    json_decref(unknown);
    if (!found)
        return true;

    const struct route *route = request->route;
    if (route->marks_stale && !add_stale_environments(db, request->arguments, error))
        return false;
    if (route->kind == ROUTE_LIST)
        return answer_list(db, request, reply, error);
    if (route->kind == ROUTE_VERDICTS)
        return answer_verdicts(db, request->arguments, reply, error);
    if (route->kind == ROUTE_COVERAGE)
        return answer_coverage(db, request->arguments, reply, error);
    json_t *rows = db_dashboard_rows(db, route->query, request->arguments, error);
    bool of_model = route->kind == ROUTE_RELEASE && json_object_get(request->arguments, "model");
    bool ok = rows &&
              (!of_model || add_gaps(db, request->arguments, json_array_get(rows, 0), error)) &&
              answer_rows(request, rows, reply, error);
    json_decref(rows);
    return ok;
}
