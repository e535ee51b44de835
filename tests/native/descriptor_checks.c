/* descriptor_checks FOLDER BACKEND UUID: native-fp8-moe's tile descriptors and their buffers. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "tests/native/rig.h"
#include "tests/unit.h"
#include "worker/runners/native/workspace.h"

#include <pthread.h>

enum {
    EXPERTS = 8,
    TOP_K = 2,
    TILE_M = 32, /* of the default config */
    LARGE = 200,
    SMALL = 3,
    ROUNDS = 8,
    UNUSED = -1,
};

/* One stream of calls, with its own inputs, programs and queue. */
struct lane {
    struct cell *cell;
    struct call *call;
    struct backend_queue *queue;
    struct backend_buffer *rows; /* the buffer that its last call used */
    pthread_barrier_t *start;
};

static struct rig rig;

static struct lane lane_open(int64_t batch, uint64_t seed) {
    json_t *problem = json_pack("{si si si si ss}", "E", EXPERTS, "N", 64, "hidden", 128, "top_k",
                                TOP_K, "routing", "skewed");
    struct lane lane = {.cell = rig_cell(&rig, problem, batch, seed)};
    json_decref(problem);
    lane.call = rig_call(&rig, lane.cell);
    lane.queue = rig.backend->queue_new(rig.session.device, &rig_fault);
    rig_require(lane.queue && cell_reset(lane.cell, lane.queue, FILL_NAN, &rig_fault));
    return lane;
}

static void lane_close(struct lane *lane) {
    workspace_release(lane->queue);
    rig.backend->queue_free(lane->queue);
    rig_call_free(&rig, lane->call);
}

static struct backend_buffer *scratch(struct backend_queue *queue, const char *name) {
    return workspace_get(queue, name, 1, &rig_fault);
}

static void submit(struct lane *lane, struct backend_queue *queue) {
    rig_require(call_submit(lane->call, lane->cell, queue, &rig_fault));
    lane->rows = scratch(queue, "tile_rows");
}

static int32_t *read_scratch(const struct lane *lane, struct backend_queue *queue, const char *name,
                             size_t *count) {
    const struct call_argument *argument = lane->call->stages[0].arguments;
    while (!text_equal(argument->tensor, name))
        argument++;
    *count = argument->scratch_bytes / sizeof(int32_t);
    int32_t *values = xcalloc(*count, sizeof *values);
    rig_require(rig.backend->read(queue, scratch(queue, name), 0, values, argument->scratch_bytes,
                                  &rig_fault));
    return values;
}

/* Each local slot is in one tile of its expert, no tile is wasted, and all else is UNUSED. */
static void assert_right(const struct lane *lane, struct backend_queue *queue) {
    rig_validate(lane->cell, queue);
    size_t tile_count, row_count, slots = (size_t)lane->cell->batch * TOP_K;
    int32_t *experts = read_scratch(lane, queue, "tile_experts", &tile_count);
    int32_t *rows = read_scratch(lane, queue, "tile_rows", &row_count);
    const int32_t *ids = cell_tensor(lane->cell, "topk_ids")->host;
    int placed[LARGE * TOP_K] = {0}, tiles[EXPERTS] = {0}, members[EXPERTS] = {0};
    assert_int_equal(row_count, tile_count * TILE_M);
    for (size_t i = 0; i < row_count; i++) {
        int32_t expert = experts[i / TILE_M];
        assert_in_range(expert - UNUSED, 0, EXPERTS);
        if (expert != UNUSED)
            tiles[expert] += i % TILE_M == 0;
        if (rows[i] == UNUSED)
            continue;
        assert_in_range(rows[i], 0, slots - 1);
        assert_in_range(expert, 0, EXPERTS - 1);
        assert_int_equal(ids[rows[i]], expert);
        placed[rows[i]]++;
        members[expert]++;
    }
    for (size_t slot = 0; slot < slots; slot++)
        assert_int_equal(placed[slot], ids[slot] < EXPERTS);
    for (size_t expert = 0; expert < EXPERTS; expert++)
        assert_int_equal(tiles[expert], (members[expert] + TILE_M - 1) / TILE_M);
    free(rows);
    free(experts);
}

static void empty_and_remote_experts_get_no_tiles(void **state) {
    (void)state;
    struct lane lane = lane_open(LARGE, 1);
    int32_t *ids = cell_tensor(lane.cell, "topk_ids")->host;
    /* Expert 6 fills two tiles exactly, and an id of EXPERTS is another rank's. */
    for (size_t token = 0; token < LARGE; token++) {
        ids[token * TOP_K] = 2;
        ids[token * TOP_K + 1] = token < 2 * TILE_M ? 6 : EXPERTS;
    }
    rig_require(cell_audit(lane.cell, lane.queue, SIZE_MAX, &(struct cell_damage){0}, &rig_fault) &&
                call_poison_scratch(lane.call, lane.queue, &rig_fault));
    submit(&lane, lane.queue);
    assert_right(&lane, lane.queue);
    lane_close(&lane);
}

static void a_small_call_reuses_the_buffers_of_a_large_one(void **state) {
    (void)state;
    struct lane large = lane_open(LARGE, 2), small = lane_open(SMALL, 3);
    submit(&large, large.queue);
    submit(&small, large.queue);
    assert_ptr_equal(small.rows, large.rows);
    assert_right(&small, large.queue);
    rig_validate(large.cell, large.queue);
    lane_close(&large);
    lane_close(&small);
}

static void buffers_grow_while_the_old_ones_are_in_use(void **state) {
    (void)state;
    struct lane large = lane_open(LARGE, 2), small = lane_open(SMALL, 3);
    submit(&small, small.queue);
    submit(&large, small.queue);
    assert_true(large.rows->bytes > small.rows->bytes);
    assert_right(&large, small.queue);
    rig_validate(small.cell, small.queue);
    workspace_trim(small.queue);
    submit(&small, small.queue);
    assert_ptr_equal(small.rows, large.rows);
    assert_right(&small, small.queue);
    lane_close(&small);
    lane_close(&large);
}

static void two_queues_of_one_thread_are_kept_apart(void **state) {
    (void)state;
    struct lane lanes[] = {lane_open(LARGE, 4), lane_open(LARGE, 5)};
    for (size_t i = 0; i < 2 * ROUNDS; i++)
        submit(&lanes[i % 2], lanes[i % 2].queue);
    assert_ptr_not_equal(lanes[0].rows, lanes[1].rows);
    for (size_t i = 0; i < 2; i++)
        assert_right(&lanes[i], lanes[i].queue);
    lane_close(&lanes[0]);
    lane_close(&lanes[1]);
}

static void *submit_rounds(void *argument) {
    struct lane *lane = argument;
    pthread_barrier_wait(lane->start);
    for (size_t i = 0; i < ROUNDS; i++)
        submit(lane, lane->queue);
    return NULL;
}

static void two_threads_are_kept_apart(void **state) {
    (void)state;
    struct lane lanes[] = {lane_open(LARGE, 4), lane_open(LARGE, 5)};
    pthread_barrier_t start;
    pthread_t other;
    pthread_barrier_init(&start, NULL, 2);
    lanes[0].start = lanes[1].start = &start;
    assert_int_equal(pthread_create(&other, NULL, submit_rounds, &lanes[1]), 0);
    submit_rounds(&lanes[0]);
    pthread_join(other, NULL);
    pthread_barrier_destroy(&start);
    assert_ptr_not_equal(lanes[0].rows, lanes[1].rows);
    assert_right(&lanes[0], lanes[0].queue);
    rig_validate(lanes[1].cell, lanes[1].queue);

    /* Also on a queue that passes from one thread to another. */
    struct backend_buffer *others = lanes[1].rows;
    submit(&lanes[1], lanes[1].queue);
    assert_ptr_not_equal(lanes[1].rows, others);
    assert_right(&lanes[1], lanes[1].queue);
    lane_close(&lanes[0]);
    lane_close(&lanes[1]);
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_and_remote_experts_get_no_tiles),
        cmocka_unit_test(a_small_call_reuses_the_buffers_of_a_large_one),
        cmocka_unit_test(buffers_grow_while_the_old_ones_are_in_use),
        cmocka_unit_test(two_queues_of_one_thread_are_kept_apart),
        cmocka_unit_test(two_threads_are_kept_apart),
    };
    rig_open(&rig, "native-fp8-moe", argv + 1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    rig_close(&rig);
    return failures;
}
