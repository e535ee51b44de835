#include "worker/slot/twins.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_REMEMBERED = 100000,
    MOST_SAMPLES = 8,
};

struct timed {
    double samples_us[MOST_SAMPLES];
    size_t sample_count;
    protobuf_c_boolean has_resources;
    uint32_t registers, spill_bytes, local_bytes;
    char config[];
};

void twins_clear(struct twins *twins) {
    g_clear_pointer(&twins->timed, g_hash_table_destroy);
}

static uint64_t shared_program(const struct task *task, const struct order *order) {
    return task->wire->final || !order->wire->samples ? 0 : order_program(order);
}

static char *key_of(const struct measurement *measurement, uint64_t program) {
    return xasprintf("%" PRIu64 " %" PRIx64 " %" PRIu32 " %s", measurement->task->wire->job,
                     program, measurement->group->next->cell->batch,
                     measurement->group->problem_text);
}

static const char *config_of(const struct task *task, const struct order *order) {
    return task->wire->configs_json[order->wire->config];
}

static void lend(const struct measurement *measurement, const struct timed *timed,
                 struct order *order) {
    Wire__Trial *trial = &order->trial;
    trial->n_samples_us = timed->sample_count;
    trial->samples_us = g_memdup2(timed->samples_us, sizeof timed->samples_us);
    trial->has_registers = trial->has_spill_bytes = trial->has_local_bytes = timed->has_resources;
    trial->registers = timed->registers;
    trial->spill_bytes = timed->spill_bytes;
    trial->local_bytes = timed->local_bytes;
    order->twin = xasprintf("not timed: the same program as %s", timed->config);
    /* An order that wants a check still goes to the runner, for that alone. */
    if (!order->wire->check)
        measurement_settle_timed(measurement, order);
}

bool twins_lend(const struct twins *twins, const struct measurement *measurement) {
    const struct step *step = measurement->group->next;
    bool any = false;
    for (size_t i = 0; i < step->order_count; i++) {
        struct order *order = step->orders[i];
        uint64_t program =
            order_is_settled(order) || order->twin ? 0 : shared_program(measurement->task, order);
        char *key = program && twins->timed ? key_of(measurement, program) : NULL;
        const struct timed *timed = key ? g_hash_table_lookup(twins->timed, key) : NULL;
        free(key);
        order->held_back = false;
        /* The same config again is a request for a new time. */
        if (timed && !text_equal(timed->config, config_of(measurement->task, order)))
            lend(measurement, timed, order);
        for (size_t k = 0; program && !timed && k < i; k++)
            order->held_back |= order_is_asked(step->orders[k]) &&
                                shared_program(measurement->task, step->orders[k]) == program;
        any |= order_is_asked(order);
    }
    return any;
}

void twins_note(struct twins *twins, const struct measurement *measurement) {
    const struct step *step = measurement->group->next;
    if (twins->timed && g_hash_table_size(twins->timed) > MOST_REMEMBERED)
        twins_clear(twins);
    if (!twins->timed)
        twins->timed = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
    for (size_t i = 0; i < step->order_count; i++) {
        const struct order *order = step->orders[i];
        const Wire__Trial *trial = &order->trial;
        uint64_t program = shared_program(measurement->task, order);
        if (!program || order->twin || !trial->n_samples_us || trial->disturbed)
            continue;
        const char *config = config_of(measurement->task, order);
        struct timed *timed = xcalloc(1, sizeof *timed + strlen(config) + 1);
        *timed = (struct timed){.sample_count = MIN(trial->n_samples_us, MOST_SAMPLES),
                                .has_resources = trial->has_registers,
                                .registers = trial->registers,
                                .spill_bytes = trial->spill_bytes,
                                .local_bytes = trial->local_bytes};
        memcpy(timed->samples_us, trial->samples_us, timed->sample_count * sizeof(double));
        memcpy(timed->config, config, strlen(config));
        g_hash_table_replace(twins->timed, key_of(measurement, program), timed);
    }
}
