#include "db/history.h"
#include "common/base/json.h"
#include "coordinator/release/view.h"
#include "engine/layout.h"

static void complete_rows(json_t *rows) {
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row) {
        g_autofree char *label = problem_label(json_object_get(row, "problem"), NULL);
        json_object_set_new(row, "shape", json_text(label));
        const json_t *config = json_object_get(row, "config");
        if (json_is_object(config))
            json_object_set_new(row, "config", layout_order_config(config));
    }
}

json_t *release_history(struct db *db, const json_t *wanted, const char *device_model,
                        int64_t limit, struct error *error) {
    json_t *cells = db_find_cells(db, wanted, error);
    json_t *winners = cells ? db_cell_winners(db, cells, device_model, error) : NULL;
    json_t *trials = winners ? db_cell_trials(db, cells, device_model, limit + 1, error) : NULL;
    json_t *history = NULL;
    if (trials) {
        bool more = json_array_size(trials) > (size_t)limit;
        if (more)
            json_array_remove(trials, 0);
        complete_rows(winners);
        complete_rows(trials);
        history = json_pack("{sO sO sb}", "winners", winners, "trials", trials, "truncated", more);
    }
    json_decref(trials);
    json_decref(winners);
    json_decref(cells);
    return history;
}
