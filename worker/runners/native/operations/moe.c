/* A block-FP8 MoE layer: GEMM, SiLU gate, requantisation, GEMM, sum. A slot is one of a token's
 * top_k picks. This rank holds experts 0 to E - 1, and the rows of other slots are not written. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/operations/operation.h"

#include <math.h>
#include <string.h>

/* Half a step of E4M3, as a fraction of the value. */
static const float e4m3_rounding = 1.0F / 16;

static int32_t pick_expert(const double *popularity, size_t experts, struct rng *rng) {
    double total = 0;
    for (size_t i = 0; i < experts; i++)
        total += popularity[i];
    double point = total * rng_uniform(rng);
    size_t last = 0;
    for (size_t i = 0; i < experts && point >= 0; i++) {
        last = popularity[i] > 0 ? i : last;
        point -= popularity[i];
    }
    return (int32_t)last;
}

/* Skewed routing gives the experts, in a random order, the popularity 1, 1/2, 1/3... */
static void fill(struct cell *cell, uint64_t seed) {
    struct tensor *tensor = cell_tensor(cell, "topk_ids");
    int32_t *ids = tensor->host;
    struct rng rng = tensor_rng(tensor->name, seed);
    size_t local = cell_size(cell, "E");
    size_t experts = local * cell_size(cell, "ep");
    size_t top_k = tensor->shape.columns;
    bool skewed = text_equal(json_get_string(cell->scope, "routing", NULL), "skewed");
    double *popularity = xcalloc(2 * experts, sizeof *popularity);
    double *left = popularity + experts;
    for (size_t i = 0; i < experts; i++) {
        size_t other = rng_below(&rng, i + 1);
        popularity[i] = popularity[other];
        popularity[other] = skewed ? 1.0 / (double)(i + 1) : 1.0;
    }
    for (size_t slot = 0; slot < tensor->shape.rows * top_k; slot++) {
        if (slot % top_k == 0)
            memcpy(left, popularity, experts * sizeof *left);
        /* The first pick is local: a rank with no work could not be validated. */
        ids[slot] = pick_expert(left, slot == 0 ? local : experts, &rng);
        left[ids[slot]] = 0;
    }
    free(popularity);
}

/* Row `slot` of `product` = row `slot / share` of `input` x that slot's expert, transposed. */
static void multiply_experts(const struct cell *cell, const float *input, size_t share,
                             const char *weights, const char *scales, float *product) {
    const struct tensor *codes = cell_tensor(cell, weights);
    const int32_t *ids = cell_tensor(cell, "topk_ids")->host;
    size_t experts = cell_size(cell, "E");
    size_t slots = cell_size(cell, "M") * cell_size(cell, "top_k");
    size_t depth = codes->shape.columns;
    size_t width = codes->shape.rows / experts;
    size_t *members = xcalloc(slots, sizeof *members);
    for (size_t expert = 0; expert < experts; expert++) {
        size_t count = 0;
        for (size_t slot = 0; slot < slots; slot++) {
            if (ids[slot] == (int32_t)expert)
                members[count++] = slot;
        }
        if (count == 0)
            continue;
        float *gathered = xcalloc(count * (depth + width), sizeof *gathered);
        float *result = gathered + count * depth;
        for (size_t i = 0; i < count; i++)
            memcpy(gathered + i * depth, input + members[i] / share * depth, depth * sizeof(float));
        struct fp8_matrix matrix =
            fp8_matrix_of(codes, cell_tensor(cell, scales), expert, width,
                          cell_size(cell, "block_n"), cell_size(cell, "block_k"));
        matrix_multiply(gathered, count, &matrix.matrix, result);
        for (size_t i = 0; i < count; i++)
            memcpy(product + members[i] * width, result + i * width, width * sizeof(float));
        free(gathered);
    }
    free(members);
}

/* The second GEMM, with the routing weights applied. */
static float *project_down(const struct cell *cell, const float *activated) {
    struct tensor *down = cell_tensor(cell, "down");
    const float *weights = cell_tensor(cell, "topk_weights")->host;
    float *product = operation_expect(down);
    multiply_experts(cell, activated, 1, "w2", "w2_scales", product);
    for (size_t slot = 0; slot < down->shape.rows; slot++) {
        for (size_t i = 0; i < down->shape.columns; i++)
            product[slot * down->shape.columns + i] *= weights[slot];
    }
    return product;
}

static void add_row(const float *row, size_t width, float *sum) {
    for (size_t i = 0; i < width; i++)
        sum[i] += row[i];
}

static float *activate(const struct cell *cell, const float *gate_up, size_t slots) {
    size_t width = cell_size(cell, "N");
    float *activated = xcalloc(slots * width, sizeof *activated);
#pragma omp parallel for if (slots * width > PARALLEL_ELEMENTS)
    for (size_t slot = 0; slot < slots; slot++) {
        const float *gate = gate_up + slot * 2 * width;
        float *row = activated + slot * width;
        for (size_t i = 0; i < width; i++)
            row[i] = gate[i] / (1 + expf(-gate[i])) * gate[width + i];
    }
    return activated;
}

static float *decode_activations(const struct cell *cell, const char *codes, const char *scales) {
    const struct tensor *tensor = cell_tensor(cell, codes);
    struct fp8_matrix matrix = fp8_matrix_of(tensor, cell_tensor(cell, scales), 0,
                                             tensor->shape.rows, 1, cell_size(cell, "block_k"));
    return matrix_decode(&matrix.matrix);
}

static void reference(struct cell *cell) {
    size_t top_k = cell_size(cell, "top_k");
    size_t slots = cell_size(cell, "M") * top_k;
    size_t hidden = cell_size(cell, "hidden");
    float *input = decode_activations(cell, "a", "a_scales");
    float *gate_up = operation_expect(cell_tensor(cell, "gate_up"));
    multiply_experts(cell, input, top_k, "w1", "w1_scales", gate_up);
    float *activated = activate(cell, gate_up, slots);
    const float *down = project_down(cell, activated);
    float *sums = operation_expect(cell_tensor(cell, "c"));
    for (size_t slot = 0; slot < slots; slot++)
        add_row(down + slot * hidden, hidden, sums + slot / top_k * hidden);
    free(activated);
    free(input);
}

static void compare_sum(const struct cell *cell, const bool *local, struct comparison *comparison) {
    const struct tensor *down = cell_tensor(cell, "down");
    const struct tensor *c = cell_tensor(cell, "c");
    size_t top_k = cell_size(cell, "top_k");
    size_t hidden = c->shape.columns;
    float *sums = xcalloc((c->shape.rows + 1) * hidden, sizeof *sums);
    float *row = sums + c->shape.rows * hidden;
    for (size_t slot = 0; slot < down->shape.rows; slot++) {
        if (!local[slot])
            continue;
        format_decode(down->shape.format, down->host, slot * hidden, hidden, row);
        add_row(row, hidden, sums + slot / top_k * hidden);
    }
    compare_tensor(c, sums, NULL, comparison);
    free(sums);
}

/* A value that is as close as E4M3 can come counts as exact. */
static void compare_activation(const struct cell *cell, float *activated, const bool *local,
                               struct comparison *comparison) {
    const struct tensor *gate_up = cell_tensor(cell, "gate_up");
    size_t slots = gate_up->shape.rows;
    size_t width = cell_size(cell, "N");
    float *received = xcalloc(2 * slots * width, sizeof *received);
    format_decode(gate_up->shape.format, gate_up->host, 0, 2 * slots * width, received);
    float *expected = activate(cell, received, slots);
    for (size_t i = 0; i < slots * width; i++) {
        if (fabsf(activated[i] - expected[i]) <= e4m3_rounding * fabsf(expected[i]))
            expected[i] = activated[i];
    }
    struct tensor decoded = {.shape = {FORMAT_FLOAT32, slots, width}, .host = activated};
    compare_tensor_as(gate_up->shape.format, &decoded, expected, local, comparison);
    free(expected);
    free(received);
}

/* Each step is checked on the inputs that it received, so that requantisation hides no error. */
static void compare(struct cell *cell, struct comparison *comparison) {
    const struct tensor *gate_up = cell_tensor(cell, "gate_up");
    const int32_t *ids = cell_tensor(cell, "topk_ids")->host;
    size_t experts = cell_size(cell, "E");
    bool *local = xcalloc(gate_up->shape.rows, sizeof *local);
    for (size_t slot = 0; slot < gate_up->shape.rows; slot++)
        local[slot] = (size_t)ids[slot] < experts;
    compare_tensor(gate_up, gate_up->expected, local, comparison);

    float *activated = decode_activations(cell, "activated", "activated_scales");
    compare_activation(cell, activated, local, comparison);
    compare_tensor(cell_tensor(cell, "down"), project_down(cell, activated), local, comparison);
    compare_sum(cell, local, comparison);

    const struct tensor *c = cell_tensor(cell, "c");
    struct comparison layer = {0};
    compare_tensor(c, c->expected, NULL, &layer);
    comparison->has_layer = true;
    comparison->layer_l2 = layer.of_type[c->shape.format].relative_l2;
    free(activated);
    free(local);
}

const struct operation moe_operation = {
    .name = "moe", .fill = fill, .reference = reference, .compare = compare};
