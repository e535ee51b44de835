#include "cli/scope.h"

#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/device/device.h"

#include <stdlib.h>

/* A campaign has no device model until a card takes it, and a card has no channel. */
static bool includes(const struct options *options, const json_t *row) {
    const char *model = json_get_string(row, "device_model", NULL);
    const char *channel = json_get_string(row, "channel", NULL);
    const char *device = options_text(options, "device");
    /* A campaign that still waits holds the part of a name that its own --device gave. */
    return (!device || !model || card_matches(model, device) || card_matches(device, model)) &&
           (!options_given(options, "channel") || !channel ||
            text_equal(channel, options_text(options, "channel")));
}

static bool is_narrowed(const struct options *options) {
    return options_given(options, "device") || options_given(options, "channel");
}

void scope_filter(const struct options *options, json_t *rows) {
    for (size_t i = json_array_size(rows); i-- > 0;)
        if (!includes(options, json_array_get(rows, i)))
            json_array_remove(rows, i);
}

void scope_filter_workers(const struct options *options, json_t *workers) {
    for (size_t i = json_array_size(workers); options_given(options, "device") && i-- > 0;) {
        json_t *cards = json_object_get(json_array_get(workers, i), "cards");
        scope_filter(options, cards);
        if (json_array_size(cards) == 0)
            json_array_remove(workers, i);
    }
}

/* Checks the row whose `kind` is `number`, and takes over `rows`. */
static bool check_row(const struct options *options, json_t *rows, const char *kind, int64_t number,
                      struct error *error) {
    bool ok = rows != NULL;
    for (size_t i = 0; ok && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (json_get_int(row, kind, 0) == number && !includes(options, row))
            ok =
                error_set(error, ERROR_INPUT,
                          "%s %lld belongs to \"%s\", channel \"%s\", but --device, --channel or "
                          "their variables name another",
                          kind, (long long)number, json_get_string(row, "device_model", "any card"),
                          json_get_string(row, "channel", ""));
    }
    json_decref(rows);
    return ok;
}

bool scope_check_campaign(const struct options *options, struct session *session, int64_t campaign,
                          struct error *error) {
    if (!is_narrowed(options))
        return true;
    json_t *arguments = json_pack("{sI}", "campaign", (json_int_t)campaign);
    return check_row(options, session_call(session, "status", arguments, error), "campaign",
                     campaign, error);
}

bool scope_check_release(const struct options *options, struct session *session,
                         struct error *error) {
    if (!is_narrowed(options) || !options_declared(options, "release") ||
        !options_given(options, "release"))
        return true;
    json_t *everything = json_pack("{sb sn}", "every_channel", true, "device");
    return check_row(options, session_call(session, "releases", everything, error), "release",
                     options_int(options, "release"), error);
}

bool scope_local_cards(const struct options *options, char **cards, struct error *error) {
    const char *selection = options_text(options, "devices");
    const char *wanted = options_text(options, "device");
    *cards = wanted ? NULL : xstrdup(selection);
    if (!wanted)
        return true;
    struct device *devices;
    size_t count;
    if (!devices_discover(selection, &devices, &count, error))
        return false;
    struct text uuids = {0};
    for (size_t i = 0; i < count; i++)
        if (card_matches(devices[i].model, wanted) || card_matches(devices[i].name, wanted))
            text_printf(&uuids, "%s%s", uuids.length ? "," : "", devices[i].uuid);
    free(devices);
    *cards = uuids.data;
    return *cards || error_set(error, ERROR_INPUT,
                               "no card here is of the model \"%s\", which --device or its "
                               "variable asks for; --devices chooses cards by index or backend",
                               wanted);
}
