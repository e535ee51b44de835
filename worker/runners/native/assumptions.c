/* Known answers for what the XMX path takes from Intel's specifications, each tested apart. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/rng.h"
#include "worker/runners/native/formats.h"
#include "worker/runners/native/session.h"
#include "worker/runners/native/source.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS = 256,
    COLUMNS = 64,
    ONE = 0x38, /* in E4M3 */
    TIMEOUT_SECONDS = 300,
};

enum content {
    ALL_ONES,
    RANDOM, /* from 1 to 2, so that every sum is exact */
    EVERY_CODE,
};

static const struct assumption {
    const char *name, *claim;
    enum content a, b;
    int m, n;
} assumptions[] = {
    {"xmx-layout", "block loads and matrix multiplies deal values to work-items as specified",
     RANDOM, RANDOM, 32, 32},
    {"xmx-edges", "a block load gives zeros outside its surface", ALL_ONES, ALL_ONES, 5, 11},
    {"xmx-input-codes", "all 256 E4M3 codes are exact as inputs, with subnormals and NaN",
     EVERY_CODE, ALL_ONES, ROWS, 16},
    {"xmx-weight-codes", "all 256 E4M3 codes are exact as weights", ALL_ONES, EVERY_CODE, 8, ROWS},
};

struct operands {
    uint8_t codes[2][ROWS * COLUMNS];
    float values[2][ROWS * COLUMNS], product[ROWS * ROWS];
};

static void fill(struct operands *operands, size_t which, enum content content) {
    struct rng rng = {which};
    for (size_t i = 0; i < ROWS * COLUMNS; i++) {
        size_t row = i / COLUMNS;
        operands->codes[which][i] = content == ALL_ONES            ? ONE
                                    : content == RANDOM            ? ONE + rng_below(&rng, 8)
                                    : i % COLUMNS == row % COLUMNS ? row
                                                                   : 0;
    }
    format_decode(FORMAT_E4M3, operands->codes[which], 0, ROWS * COLUMNS, operands->values[which]);
}

static json_t *judge(const struct assumption *assumption, const struct operands *operands) {
    json_t *verdict = json_pack("{s:s, s:s, s:b}", "name", assumption->name, "claim",
                                assumption->claim, "held", true);
    for (int m = 0; m < (assumption->m + 7) / 8 * 8; m++)
        for (int n = 0; n < (assumption->n + 15) / 16 * 16; n++) {
            float expected = 0, found = operands->product[m * ROWS + n];
            for (int k = 0; m < assumption->m && n < assumption->n && k < COLUMNS; k++)
                expected +=
                    operands->values[0][m * COLUMNS + k] * operands->values[1][n * COLUMNS + k];
            if (isnan(expected) ? isnan(found) : found == expected)
                continue;
            json_object_set_new(verdict, "held", json_false());
            json_object_set_new(
                verdict, "message",
                json_sprintf("row %d, column %d is %g, not %g", m, n, found, expected));
            return verdict;
        }
    return verdict;
}

static bool test(struct backend_queue *queue, struct backend_program *program,
                 struct backend_buffer *const buffers[3], const struct assumption *assumption,
                 json_t *verdicts, struct fault *fault) {
    const struct backend *backend = queue->device->backend;
    struct operands *operands = xcalloc(1, sizeof *operands);
    fill(operands, 0, assumption->a);
    fill(operands, 1, assumption->b);
    const struct backend_argument arguments[] = {{buffers[0]},
                                                 {buffers[1]},
                                                 {buffers[2]},
                                                 {.integer = assumption->m},
                                                 {.integer = assumption->n},
                                                 {.integer = ROWS}};
    struct backend_launch launch = {program,
                                    arguments,
                                    ARRAY_LENGTH(arguments),
                                    {(assumption->m + 7) / 8, (assumption->n + 15) / 16, 1}};
    bool ok =
        backend->write(queue, buffers[0], 0, operands->codes[0], ROWS * COLUMNS, fault) &&
        backend->write(queue, buffers[1], 0, operands->codes[1], ROWS * COLUMNS, fault) &&
        backend->write(queue, buffers[2], 0, operands->product, sizeof operands->product, fault) &&
        backend->submit(queue, &launch, fault) && backend->finish(queue, TIMEOUT_SECONDS, fault) &&
        backend->read(queue, buffers[2], 0, operands->product, sizeof operands->product, fault);
    if (ok)
        json_array_append_new(verdicts, judge(assumption, operands));
    free(operands);
    return ok;
}

bool request_assumptions(struct session *session, json_t *answer, struct fault *fault) {
    const struct backend *backend = session->device->backend;
    json_t *source = source_expand(NULL, "tunefleet-assumptions.cl", &(struct error){0});
    const struct backend_build build = {json_string_value(source),
                                        "-DTF_LOCAL_0=16 -DTF_LOCAL_1=1 -DTF_LOCAL_2=1",
                                        "multiply",
                                        {16, 1, 1}};
    struct backend_program *program = session_build(session, &build, fault);
    json_decref(source);
    json_t *verdicts = json_array();
    json_object_set_new(answer, "assumptions", verdicts);
    struct backend_buffer *buffers[3] = {0};
    bool ok = program != NULL;
    for (size_t i = 0; ok && i < ARRAY_LENGTH(buffers); i++)
        ok =
            (buffers[i] = backend->buffer_new(session->device, ROWS * ROWS * sizeof(float), fault));
    for (size_t i = 0; ok && i < ARRAY_LENGTH(assumptions); i++)
        ok = test(session->queue, program, buffers, &assumptions[i], verdicts, fault);
    if (ok || !fault->fatal) {
        for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++)
            backend->buffer_free(buffers[i]);
        backend->unload(program);
    }
    return ok;
}
