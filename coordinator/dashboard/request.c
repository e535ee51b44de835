#include "coordinator/dashboard/request.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "coordinator/dashboard/parameters.h"

#include <stdlib.h>
#include <string.h>

struct query_reader {
    const char *names;
    json_t *arguments;
    struct reply *reply;
    bool ok;
};

/* With `subjects` NULL it only compares. */
static bool match_path(const char *pattern, const char *path, json_t *subjects,
                       struct reply *reply) {
    char *patterns = xstrdup(pattern), *words = xstrdup(path);
    char *pattern_rest = patterns, *rest = words;
    bool ok = true;
    while (ok && pattern_rest && rest) {
        char *wanted = strsep(&pattern_rest, "/");
        const char *word = strsep(&rest, "/");
        if (wanted[0] == '{') {
            wanted[strlen(wanted) - 1] = '\0';
            ok = *word &&
                 (!subjects || parameter_read(wanted + 1, word, strlen(word), subjects, reply));
        } else {
            ok = text_equal(wanted, word);
        }
    }
    ok = ok && !pattern_rest && !rest;
    free(words);
    free(patterns);
    return ok;
}

static enum MHD_Result read_argument(void *context, enum MHD_ValueKind kind, const char *name,
                                     size_t name_length, const char *value, size_t length) {
    (void)kind;
    struct query_reader *reader = context;
    if (name_length == 0 && length == 0)
        return MHD_YES;
    if (name_length > 0 && strlen(name) == name_length && text_is_choice(name, reader->names))
        reader->ok = parameter_read(name, value, length, reader->arguments, reader->reply);
    else
        reader->ok = reply_error(reader->reply, STATUS_BAD_REQUEST, name,
                                 "there is no parameter \"%.100s\" here; this route takes %s", name,
                                 *reader->names ? reader->names : "none");
    return reader->ok ? MHD_YES : MHD_NO;
}

static bool settle_page(struct request *request, struct reply *reply) {
    json_t *arguments = request->arguments;
    request->as_csv = text_equal(json_get_string(arguments, "format", NULL), "csv");
    request->wants_all = request->as_csv && !json_object_get(arguments, "limit");
    json_t *defaults = json_pack("{si si}", "offset", 0, "limit",
                                 request->as_csv ? CSV_MAX_ROWS : PAGE_DEFAULT_ROWS);
    json_object_update_missing(arguments, defaults);
    json_decref(defaults);
    return request->as_csv || json_get_int(arguments, "limit", 0) <= PAGE_MAX_ROWS ||
           reply_error(reply, STATUS_BAD_REQUEST, "limit",
                       "limit must be at most %d, or %d with format=csv", PAGE_MAX_ROWS,
                       CSV_MAX_ROWS);
}

static bool settle_period(const struct request *request, struct reply *reply) {
    json_t *arguments = request->arguments;
    if (request->route->of_last_day) {
        const char *given = json_get_string(arguments, "until", NULL);
        g_autoptr(GDateTime) until =
            given ? g_date_time_new_from_iso8601(given, NULL) : g_date_time_new_now_utc();
        g_autoptr(GDateTime) since = g_date_time_add_days(until, -1);
        json_t *defaults =
            json_pack("{so so}", "since", parameter_time(since), "until", parameter_time(until));
        json_object_update_missing(arguments, defaults);
        json_decref(defaults);
    }
    const char *since = json_get_string(arguments, "since", NULL);
    const char *until = json_get_string(arguments, "until", NULL);
    return !since || !until || strcmp(since, until) < 0 ||
           reply_error(reply, STATUS_BAD_REQUEST, "since", "since must be before until");
}

/* Any number stands in for "current" while the path is read. NULL for another path. */
static char *with_number(const char *path) {
    static const char current[] = "releases/current";
    if (!text_starts_with(path, current))
        return NULL;
    const char *rest = path + strlen(current);
    return !*rest || *rest == '/' ? xasprintf("releases/1%s", rest) : NULL;
}

bool request_read(struct request *request, const char *path, struct MHD_Connection *connection,
                  struct reply *reply) {
    g_autofree char *numbered = with_number(path);
    const char *plain = numbered ? numbered : path;
    const struct route *route = routes;
    while (route->path && !match_path(route->path, plain, NULL, NULL))
        route++;
    *request = (struct request){path, route, json_object(), .of_current = numbered};
    if (!route->path)
        return reply_error(reply, STATUS_NOT_FOUND, NULL, "no such route; /api/v1 lists them");
    if (!match_path(route->path, plain, request->subjects, reply))
        return false;

    request->arguments = json_copy(request->subjects);
    g_autofree char *own = route_parameters(route);
    char *names =
        xasprintf("%s%s%s", own, *own && numbered ? "|" : "", numbered ? "device|channel" : "");
    struct query_reader reader = {names, request->arguments, reply, true};
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, read_argument, &reader);
    parameters_complete(names, request->arguments);
    free(names);
    if (!reader.ok || !settle_period(request, reply))
        return false;
    if (route->required && !json_object_get(request->arguments, route->required))
        return reply_error(reply, STATUS_BAD_REQUEST, route->required, "%s is missing",
                           route->required);
    if (json_object_get(request->arguments, "tp") && !json_object_get(request->arguments, "model"))
        return reply_error(reply, STATUS_BAD_REQUEST, "tp", "tp needs a model");
    return route->kind != ROUTE_LIST || settle_page(request, reply);
}

void request_clear(struct request *request) {
    json_decref(request->subjects);
    json_decref(request->arguments);
}
