/* The CSV landscape format: N,K,M, the parameters, status, compile_s, true_us and the samples. */
#include "common/base/stats.h"
#include "common/kernel/kernel.h"
#include "coordinator/replay/builder.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_FIELDS = 256,
    MAX_TITLE_LINES = 20,
    ABSENT = MAX_FIELDS, /* the column that is always empty */
};

/* Within what a search stores, and beyond any real kernel or compiler. */
static const double MIN_TIME = 1e-6, MAX_TIME = 1e12;

struct record {
    const char *fields[MAX_FIELDS + 1];
    size_t count; /* up to the last field that is not empty */
};

struct layout {
    char separator;
    struct record header;
    size_t shape[3], status, compile, truth, binary;
    size_t samples[LANDSCAPE_MAX_SAMPLES], sample_count;
    size_t parameters[MAX_FIELDS], parameter_count;
};

static char *next_line(char **rest) {
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    *end = '\0';
    return line;
}

/* Unquotes and trims the field at `*rest` in place. `*rest` becomes NULL after the last. */
static const char *next_field(char **rest, char separator) {
    char *from = *rest + strspn(*rest, " ");
    char *field = from, *to = from;
    for (bool quoted = false; *from && (quoted || *from != separator); from++) {
        if (*from != '"')
            *to++ = *from;
        else if (quoted && from[1] == '"')
            *to++ = *from++;
        else
            quoted = !quoted;
    }
    *rest = *from ? from + 1 : NULL;
    while (to > field && isspace((unsigned char)to[-1]))
        to--;
    *to = '\0';
    return field + strspn(field, " \t");
}

static bool split(char *line, char separator, struct record *record, struct error *error) {
    record->count = 0;
    record->fields[ABSENT] = "";
    for (size_t i = 0; line; i++) {
        if (i == MAX_FIELDS)
            return error_set(error, ERROR_INPUT, "has more than %d columns", MAX_FIELDS);
        record->fields[i] = next_field(&line, separator);
        if (*record->fields[i])
            record->count = i + 1;
    }
    return true;
}

static size_t column_named(const struct record *header, const char *name) {
    /* An exact match first, since a parameter may be called "n" or "k". */
    for (size_t i = 0; i < header->count; i++)
        if (strcmp(header->fields[i], name) == 0)
            return i;
    for (size_t i = 0; i < header->count; i++)
        if (strcasecmp(header->fields[i], name) == 0)
            return i;
    return ABSENT;
}

static bool is_sample_column(const char *name) {
    if (strncasecmp(name, "sample", 6) != 0)
        return false;
    return strcasecmp(name + 6 + strspn(name + 6, "0123456789"), "_us") == 0;
}

static bool read_header(char *line, struct layout *layout, struct error *error) {
    const struct record *header = &layout->header;
    if (!split(line, layout->separator, &layout->header, error))
        return false;
    const char *required[] = {"N", "K", "M", "status"};
    size_t *columns[] = {&layout->shape[0], &layout->shape[1], &layout->shape[2], &layout->status};
    for (size_t i = 0; i < 4; i++)
        if ((*columns[i] = column_named(header, required[i])) == ABSENT)
            return error_set(error, ERROR_INPUT, "the header has no column %s", required[i]);
    layout->compile = column_named(header, "compile_s");
    layout->binary = column_named(header, "binary_class");
    layout->truth = column_named(header, "true_us");
    if (layout->shape[2] > layout->status)
        return error_set(error, ERROR_INPUT, "the parameters must stand between M and status");
    for (size_t i = 0; i < header->count; i++) {
        if (is_sample_column(header->fields[i])) {
            if (layout->sample_count < LANDSCAPE_MAX_SAMPLES)
                layout->samples[layout->sample_count++] = i;
        } else if (i > layout->shape[2] && i < layout->status && i != layout->shape[0] &&
                   i != layout->shape[1] && i != layout->compile && i != layout->truth &&
                   i != layout->binary) {
            layout->parameters[layout->parameter_count++] = i;
        }
    }
    if (!layout->sample_count)
        return error_set(error, ERROR_INPUT, "the header has no column sample1_us");
    return true;
}

static const char *field_at(const struct record *record, size_t column) {
    return column < record->count ? record->fields[column] : "";
}

/* An empty field gives 0. */
static bool read_time(const struct layout *layout, const struct record *record, size_t column,
                      double *time, struct error *error) {
    const char *text = field_at(record, column);
    double least = column == layout->compile ? 0 : MIN_TIME;
    *time = 0;
    if (*text && (!text_to_real(text, time) || *time < least || *time > MAX_TIME))
        return error_set(error, ERROR_INPUT,
                         "%s is \"%.40s\", which is not a positive number such as 12.5",
                         layout->header.fields[column], text);
    return true;
}

static bool read_timings(const struct layout *layout, const struct record *record,
                         struct landscape_row *row, struct error *error) {
    for (size_t i = 0; i < layout->sample_count; i++) {
        double *sample = &row->samples_us[row->sample_count];
        if (!read_time(layout, record, layout->samples[i], sample, error))
            return false;
        row->sample_count += *sample > 0;
    }
    if (!row->sample_count)
        return error_set(error, ERROR_INPUT, "the status is ok, but there is no sample");
    if (!read_time(layout, record, layout->truth, &row->true_us, error))
        return false;
    if (row->true_us == 0)
        row->true_us = stats_median(row->samples_us, row->sample_count);
    return true;
}

static bool read_status(const char *text, enum trial_status *status, struct error *error) {
    char lower[32] = "";
    for (size_t i = 0; text[i] && i + 1 < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)text[i]);
    return trial_status_parse(lower, status) ||
           error_set(error, ERROR_INPUT,
                     "status is \"%.40s\"; expected ok, or a failure such as out_of_resources",
                     text);
}

static bool read_row(struct builder *builder, const struct layout *layout, char *line,
                     struct error *error) {
    struct record record;
    if (!split(line, layout->separator, &record, error))
        return false;
    if (!record.count)
        return true;
    if (record.count > layout->header.count || record.count <= layout->status)
        return error_set(error, ERROR_INPUT, "has %zu fields, but the header has %zu", record.count,
                         layout->header.count);
    int64_t shape[3];
    for (size_t i = 0; i < 3; i++) {
        const char *text = field_at(&record, layout->shape[i]);
        double size;
        if (!text_to_real(text, &size) || size < 1 || size > MAX_DIMENSION ||
            size != (double)(shape[i] = (int64_t)size))
            return error_set(error, ERROR_INPUT,
                             "%s is \"%.40s\", which is not an integer from 1 to %d",
                             layout->header.fields[layout->shape[i]], text, MAX_DIMENSION);
    }
    struct landscape_row row = {0};
    if (!read_status(record.fields[layout->status], &row.status, error) ||
        !read_time(layout, &record, layout->compile, &row.compile_seconds, error) ||
        (row.status == TRIAL_OK && !read_timings(layout, &record, &row, error)))
        return false;
    const char *values[SPACE_MAX_PARAMETERS];
    for (size_t i = 0; i < layout->parameter_count; i++)
        values[i] = record.fields[layout->parameters[i]];
    const char *named = field_at(&record, layout->binary);
    int64_t binary = 0;
    if (*named && (!text_to_int(named, &binary) || binary < 1 || binary > MAX_DIMENSION))
        return error_set(error, ERROR_INPUT,
                         "binary_class is \"%.40s\", which is not a number from 1", named);
    return builder_add(builder, shape, (size_t)binary, values, &row, error);
}

static char separator_of(const char *line) {
    char best = ',';
    size_t most = 0;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        size_t count = 0;
        for (const char *at = line; *at; at++)
            count += *at == *separator;
        if (count > most) {
            most = count;
            best = *separator;
        }
    }
    return best;
}

bool builder_read_csv(struct builder *builder, char *text, struct error *error) {
    size_t number = 0;
    char *line;
    do {
        if (++number > MAX_TITLE_LINES || !(line = next_line(&text)))
            return error_set(error, ERROR_INPUT,
                             "is neither T4 JSON nor CSV with the header "
                             "N,K,M,PARAMETERS...,status,compile_s,true_us,sample1_us");
    } while (!strcasestr(line, "status") || !strchr(line, separator_of(line)));

    struct layout layout = {.separator = separator_of(line)};
    if (!read_header(line, &layout, error))
        return error_prefix(error, "line %zu", number);
    const char *names[MAX_FIELDS];
    for (size_t i = 0; i < layout.parameter_count; i++)
        names[i] = layout.header.fields[layout.parameters[i]];
    if (!builder_begin(builder, names, layout.parameter_count, error))
        return false;
    if (!text[strspn(text, " \t\r\n,;|\"")])
        return error_set(error, ERROR_INPUT, "has a header but no rows");
    while ((line = next_line(&text))) {
        number++;
        if (!read_row(builder, &layout, line, error))
            return error_prefix(error, "line %zu", number);
    }
    return true;
}
