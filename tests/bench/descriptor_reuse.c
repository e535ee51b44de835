/* descriptor_reuse FOLDER BACKEND UUID: what reusing native-fp8-moe's descriptor buffers saves.
 * Times the builder, and the whole layer, from submission to completion on the host's clock. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/stats.h"
#include "common/base/table.h"
#include "tests/native/rig.h"
#include "worker/runners/native/workspace.h"

enum {
    BUILDER_ROUNDS = 301,
    LAYER_ROUNDS = 21,
    WAIT_SECONDS = 300,
};

static double time_call(const struct call *call, struct cell *cell, struct backend_queue *queue,
                        bool allocate) {
    double start = clock_now();
    rig_require(call_submit(call, cell, queue, &rig_fault) &&
                queue->device->backend->finish(queue, WAIT_SECONDS, &rig_fault));
    if (allocate)
        workspace_release(queue);
    return (clock_now() - start) * 1e6;
}

/* The two ways alternate, each on a queue of its own. */
static void add_row(struct table *table, const char *what, const struct call *call,
                    struct cell *cell, struct backend_queue *const queues[2], size_t rounds) {
    double samples[2][BUILDER_ROUNDS];
    for (size_t i = 0; i < 2 * rounds; i++)
        samples[i % 2][i / 2] = time_call(call, cell, queues[i % 2], i % 2);
    table_cell(table, "%s", what);
    table_cell(table, "%d", (int)cell->batch);
    for (size_t way = 0; way < 2; way++) {
        struct interval time = stats_interval(samples[way], rounds);
        table_cell(table, "%.1f +- %.1f", time.median, (time.high - time.low) / 2);
    }
}

int main(int argc, char **argv) {
    static const int64_t batches[] = {64, 1024};
    if (argc != 4) {
        fputs("usage: descriptor_reuse FOLDER cpu|xpu|cuda|rocm UUID\n", stderr);
        return 2;
    }
    struct rig rig;
    rig_open(&rig, "native-fp8-moe", argv + 1);
    struct backend_queue *queues[] = {rig.session.queue,
                                      rig.backend->queue_new(rig.session.device, &rig_fault)};
    rig_require(queues[1]);
    json_t *problem = json_pack("{si si si si}", "E", 128, "N", 128, "hidden", 256, "top_k", 8);
    struct table *table = table_new("timed|>tokens|>reused (us)|>allocated (us)");
    for (size_t i = 0; i < ARRAY_LENGTH(batches); i++) {
        struct cell *cell = rig_cell(&rig, problem, batches[i], 0);
        struct call *layer = rig_call(&rig, cell);
        struct call builder = {{layer->stages[0]}, 1};
        add_row(table, "builder", &builder, cell, queues, BUILDER_ROUNDS);
        add_row(table, "layer", layer, cell, queues, LAYER_ROUNDS);
        rig_validate(cell, queues[1]);
        rig_call_free(&rig, layer);
    }
    table_finish(table, stdout);
    json_decref(problem);
    rig.backend->queue_free(queues[1]);
    rig_close(&rig);
    return 0;
}
