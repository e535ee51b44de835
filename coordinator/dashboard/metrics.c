#include "coordinator/dashboard/metrics.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "db/dashboard/queries.h"

#include <string.h>

/* Their samples come from db/dashboard/metrics.sql. A name that ends in _total is a counter. */
static const struct metric {
    const char *name, *help;
} metrics[] = {
    {"campaigns", "Campaigns in each state."},
    {"campaign_progress_ratio", "How much of a running campaign is done, from 0 to 1."},
    {"campaign_remaining_seconds", "The estimated time that a running campaign has left."},
    {"campaign_speedup_ratio", "The geometric mean speed-up of a running campaign so far."},
    {"campaign_blocked", "1 while no card can serve a running campaign."},
    {"trials_total", "Trials that campaigns have run."},
    {"trial_failures_total", "Trials that failed, by class."},
    {"cards", "Cards in each state."},
    {"card_quarantined", "1 while a connected card is quarantined."},
    {"card_clock_hertz", "The clock of a connected card."},
    {"card_temperature_celsius", "The temperature of a connected card."},
    {"card_power_watts", "The power that a connected card draws."},
    {"card_trials_per_second", "The recent throughput of a connected card."},
    {"current_release", "The number of the current release of a device model and channel."},
    {"regressions", "Entries that their last recheck found slower or invalid."},
};

static void add_label_value(struct text *body, const char *value) {
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            text_printf(body, "\\%c", *value == '\n' ? 'n' : *value);
        else
            text_add(body, value, 1);
    }
}

static void add_sample(struct text *body, const struct metric *metric, const json_t *sample) {
    json_t *labels = json_object_get(sample, "labels"), *value;
    const char *label, *separator = "{";
    text_printf(body, "tunefleet_%s", metric->name);
    json_object_foreach (labels, label, value) {
        text_printf(body, "%s%s=\"", separator, label);
        add_label_value(body, json_string_value(value));
        text_printf(body, "\"");
        separator = ",";
    }
    text_printf(body, "%s %.12g\n", json_object_size(labels) ? "}" : "",
                json_get_real(sample, "value", 0));
}

bool metrics_answer(struct db *db, struct reply *reply, struct error *error) {
    json_t *samples = db_dashboard_rows(db, "metrics", NULL, error), *sample;
    if (!samples)
        return false;
    for (const struct metric *metric = metrics; metric < metrics + ARRAY_LENGTH(metrics);
         metric++) {
        text_printf(&reply->body, "# HELP tunefleet_%s %s\n# TYPE tunefleet_%s %s\n", metric->name,
                    metric->help, metric->name,
                    text_ends_with(metric->name, "_total") ? "counter" : "gauge");
        size_t index;
        json_array_foreach (samples, index, sample)
            if (text_equal(json_get_string(sample, "metric", NULL), metric->name))
                add_sample(&reply->body, metric, sample);
    }
    json_decref(samples);
    reply->status = STATUS_OK;
    reply->type = "text/plain; version=0.0.4; charset=utf-8";
    return true;
}
