#include "coordinator/core/stock.h"

#include "common/base/json.h"
#include "coordinator/core/actions.h"
#include "coordinator/core/job.h"
#include "coordinator/core/lease.h"

#include <math.h>

const char *stock_settings(const struct cell *cell) {
    return json_get_string(cell->notes, "stock", NULL);
}

void stock_order(struct lease *lease, const struct cell *cell, struct order order) {
    if (!stock_settings(cell) || lease->job->kernel->race || !lease->card->worker->current)
        return;
    order.baseline = "stock";
    lease_add_order(lease, order);
    order.baseline = "overhead";
    order.check = false;
    lease_add_order(lease, order);
}

static void compare_layers(struct core *core, const struct order *orders,
                           Wire__Trial *const *trials, double untuned_us,
                           struct cell_outcome *outcome) {
    struct stock_times *stock = &outcome->stock;
    stock->implementation = act_message(core, trials[0]->implementation);
    stock->runs_kernel = trials[0]->runs_tuned_kernel;
    stock->us = order_time(core, &orders[0], trials[0], &stock->note);
    if (stock->us == 0)
        return;
    if (stock->runs_kernel && untuned_us > 0) {
        stock->served_us = fmax(stock->us - untuned_us, 0) + outcome->time_us;
    } else {
        double overhead_us = order_time(core, &orders[1], trials[1], &stock->note);
        stock->served_us = overhead_us > 0 ? overhead_us + outcome->time_us : 0;
    }
}

static double floor_us(const struct lease *lease, const Wire__Result *result) {
    double gbps = 0;
    for (size_t i = 0; i < result->n_trials; i++)
        gbps = fmax(gbps, result->trials[i]->memory_gbps);
    return job_floor_us(lease->job, &lease->job->cells[lease->orders[0].cell], gbps);
}

void stock_compare(struct core *core, const struct lease *lease, const Wire__Result *result,
                   struct cell_outcome *outcome) {
    const struct cell *cell = &lease->job->cells[lease->orders[0].cell];
    double untuned_us = outcome->shipped_us > 0 ? outcome->shipped_us : outcome->default_us;
    const char *same_kernel = json_get_string(cell->notes, "stock_kernel", NULL);
    size_t place = 0;
    while (place < lease->order_count && !lease->orders[place].baseline)
        place++;
    if (place < lease->order_count)
        compare_layers(core, &lease->orders[place], &result->trials[place], untuned_us, outcome);
    else if (same_kernel)
        outcome->stock = (struct stock_times){act_message(core, same_kernel), untuned_us,
                                              outcome->time_us, true};
    else if (stock_settings(cell))
        outcome->stock.note = "a worker of 0.1.0 ran the final";
    else
        outcome->stock.note = act_message(core, json_get_string(cell->notes, "no_stock", NULL));
    outcome->stock.floor_us = floor_us(lease, result);
}
