#include "coordinator/dashboard/parameters.h"

#include "common/base/memory.h"
#include "common/kernel/trial.h"

#include <glib.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUE_BYTES = 1000
};

#define SORT_COLUMNS                                                                               \
    "time_us|error|compile_seconds|registers|spill_bytes|status|phase|campaign|task"

static json_t *read_status(const char *value) {
    enum trial_status status;
    return trial_status_parse(value, &status) ? json_string(value) : NULL;
}

static json_t *read_sort(const char *value) {
    static const char prefix[] = "config.";
    bool of_config = text_starts_with(value, prefix) && text_is_word(value + strlen(prefix), "_");
    return of_config || text_is_choice(value, SORT_COLUMNS) ? json_string(value) : NULL;
}

static json_t *read_config(const char *value) {
    json_t *config = json_object();
    char *copy = xstrdup(value), *rest = copy;
    for (char *pair; config && (pair = strsep(&rest, ","));) {
        const char *name = strsep(&pair, "=");
        if (pair && *pair && text_is_word(name, "_") && !json_object_get(config, name)) {
            json_object_set_new(config, name, json_string(pair));
        } else {
            json_decref(config);
            config = NULL;
        }
    }
    free(copy);
    return config;
}

/* A time without a zone is UTC. */
static json_t *read_time(const char *value) {
    g_autofree char *whole = g_strconcat(value, strpbrk(value, "T ") ? "" : "T00:00:00", NULL);
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) given = g_date_time_new_from_iso8601(whole, utc);
    g_autoptr(GDateTime) time = given ? g_date_time_to_utc(given) : NULL;
    return time && g_date_time_get_year(time) >= 1970 ? parameter_time(time) : NULL;
}

json_t *parameter_time(GDateTime *utc) {
    g_autofree char *text = g_date_time_format(utc, "%Y-%m-%dT%H:%M:%S.%fZ");
    return json_string(text);
}

/* An integer where `most` is set, else one of `choices`, else what `read` takes, else any text. */
static const struct parameter {
    const char *names;
    int64_t least, most;
    const char *choices;
    const char *fallback;
    json_t *(*read)(const char *value);
    const char *form;
} parameters[] = {
    {"campaign|release|from|to|shape|cell|environment|tp|card", 1, INT32_MAX},
    {"limit", 1, CSV_MAX_ROWS},
    {"offset", 0, INT32_MAX},
    {"format", .choices = "json|csv"},
    {"current", .choices = "true|false"},
    {"order", .choices = "asc|desc", "asc"},
    {"state", .choices = "running|paused|done|partial|cancelled|failed"},
    {"phase", .choices = "explore|final|ragged|calibration"},
    {"verdict", .choices = "slower|removed|faster|added|unmeasured|same"},
    {"kind", .choices = "model|device|kernel|shape|campaign"},
    {"status", .read = read_status, "ok or a class of failure, such as compile_error"},
    {"sort", .fallback = "time_us", read_sort, "config.NAME or one of " SORT_COLUMNS},
    {"since|until", .read = read_time, "a date or a time, such as 2026-01-31T22:00:00Z"},
    {"config", .read = read_config, "NAME=VALUE,NAME=VALUE with each name once"},
    {0},
};

static json_t *read_value(const struct parameter *parameter, const char *value, struct text *form) {
    int64_t number;
    if (parameter->most) {
        text_printf(form, "a whole number from %" PRId64 " to %" PRId64, parameter->least,
                    parameter->most);
        bool fits =
            text_to_int(value, &number) && number >= parameter->least && number <= parameter->most;
        return fits ? json_integer(number) : NULL;
    }
    if (parameter->choices) {
        text_printf(form, "one of %s", parameter->choices);
        return text_is_choice(value, parameter->choices) ? json_string(value) : NULL;
    }
    text_printf(form, "%s", parameter->read ? parameter->form : "text");
    return parameter->read ? parameter->read(value) : json_string(value);
}

bool parameter_read(const char *name, const char *value, size_t length, json_t *arguments,
                    struct reply *reply) {
    if (length == 0)
        return true;
    if (json_object_get(arguments, name))
        return reply_error(reply, STATUS_BAD_REQUEST, name, "%s is given twice", name);
    if (length > MAX_VALUE_BYTES || strlen(value) != length || !text_is_utf8(value, length))
        return reply_error(reply, STATUS_BAD_REQUEST, name,
                           "%s must be UTF-8 text of at most %d bytes", name, MAX_VALUE_BYTES);
    const struct parameter *parameter = parameters;
    while (parameter->names && !text_is_choice(name, parameter->names))
        parameter++;
    struct text form = {0};
    bool ok = json_object_set_new(arguments, name, read_value(parameter, value, &form)) == 0 ||
              reply_error(reply, STATUS_BAD_REQUEST, name, "%s must be %s, not \"%s\"", name,
                          form.data, value);
    text_free(&form);
    return ok;
}

void parameters_complete(const char *names, json_t *arguments) {
    for (const struct parameter *parameter = parameters; parameter->names; parameter++)
        if (parameter->fallback && text_is_choice(parameter->names, names) &&
            !json_object_get(arguments, parameter->names))
            json_object_set_new(arguments, parameter->names, json_string(parameter->fallback));
}
