/* The line in which the plugin says what it took over, or why it stands aside. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Starts zeroed. */
struct plugin_log {
    GString *tables; /* "(table 1a2b3c4d)" for each one in use; NULL if it took over nothing */
    char *aside;     /* the reason, if that is the last that it said */
};

/* `text` is one line or many. Returns whether the plugin speaks in it. */
bool plugin_log_scan(struct plugin_log *log, const char *text);
bool plugin_log_uses(const struct plugin_log *log, const char *checksum);
/* Why the plugin did not run, or NULL if it did. The caller frees. */
char *plugin_log_fault(const struct plugin_log *log);
void plugin_log_free(struct plugin_log *log);
