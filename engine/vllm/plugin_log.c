#include "engine/vllm/plugin_log.h"

#include "common/base/text.h"
#include "engine/vllm/plugin.h"

#include <string.h>

#define OPENING "tunefleet plugin "
#define TABLE "(table "

enum {
    MAX_REASON_BYTES = 600,
    MAX_TABLES_BYTES = 1 << 16,
    MARK_BYTES = sizeof TABLE "12345678)" - 1,
};

static void take_tables(struct plugin_log *log, const char *line) {
    for (const char *at = line; (at = strstr(at, TABLE)); at++) {
        g_autofree char *mark = g_strndup(at, MARK_BYTES);
        log->tables = log->tables ? log->tables : g_string_new(NULL);
        if (log->tables->len < MAX_TABLES_BYTES && !strstr(log->tables->str, mark))
            g_string_append(log->tables, mark);
    }
}

bool plugin_log_scan(struct plugin_log *log, const char *text) {
    bool speaks = strstr(text, OPENING);
    while ((text = strstr(text, OPENING))) {
        text += strlen(OPENING);
        size_t length = strcspn(text, "\r\n");
        g_autofree char *line = g_strndup(text, length);
        text += length;
        if (text_starts_with(line, "took over ")) {
            g_clear_pointer(&log->aside, g_free);
            take_tables(log, line);
        } else if (text_starts_with(line, "stands aside: ")) {
            g_free(log->aside);
            const char *reason = strchr(line, ':') + 2;
            log->aside = g_utf8_make_valid(reason, (gssize)strnlen(reason, MAX_REASON_BYTES));
        }
    }
    return speaks;
}

bool plugin_log_uses(const struct plugin_log *log, const char *checksum) {
    g_autofree char *mark = g_strdup_printf(TABLE "%.8s)", checksum);
    return !log->aside && log->tables && strstr(log->tables->str, mark);
}

char *plugin_log_fault(const struct plugin_log *log) {
    if (log->aside)
        return g_strdup_printf("the plugin stood aside: %s", log->aside);
    return log->tables
               ? NULL
               : g_strdup("the plugin logged nothing: it is not on the server's Python "
                          "path, VLLM_PLUGINS lacks \"tunefleet\", or " PLUGIN_VARIABLE " is off");
}

void plugin_log_free(struct plugin_log *log) {
    if (log->tables)
        g_string_free(log->tables, true);
    g_free(log->aside);
}
