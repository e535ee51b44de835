#include "worker/runners/native/baseline.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/onednn.h"
#include "worker/runners/native/operations/operation.h"

#include <string.h>

static bool has_counterpart(const struct cell *cell, struct fault *fault) {
    if (!cell->operation)
        return fault_set(fault, TRIAL_UNSUPPORTED, "a custom operation has no vendor library");
    if (cell->operation == &moe_operation)
        return fault_set(fault, TRIAL_UNSUPPORTED, "oneDNN has no MoE layer");
    if (cell->operation == &wna16_gemm_operation && cell_size(cell, "g_idx"))
        return fault_set(fault, TRIAL_UNSUPPORTED, "oneDNN's matmul takes no g_idx");
    return true;
}

enum {
    MAX_OPERANDS = 5,
    BOTH_DIMENSIONS = 3,
};

/* A matrix in oneDNN's terms: the weights are [K, N]. */
struct operand {
    int argument;
    enum dnnl_type type;
    dnnl_sizes sizes;
    int order;
    dnnl_sizes group; /* of scales and zero points */
    const void *values;
    void *owned;
    void *descriptor;
};

struct baseline {
    void *engine;
    void *stream;
    bool profiled;
    void *primitive;
    struct operand operands[MAX_OPERANDS]; /* source, destination, weights, then attributes */
    size_t operand_count;
    enum format output;
    void **weights;
    size_t copies;
    size_t turn;
    struct dnnl_argument arguments[MAX_OPERANDS];
};

enum {
    SOURCE,
    DESTINATION,
    WEIGHTS,
};

static bool succeeded(dnnl_status status, const char *call, struct fault *fault) {
    return status == DNNL_SUCCESS ||
           fault_set(fault, status == DNNL_OUT_OF_MEMORY ? TRIAL_OUT_OF_MEMORY : TRIAL_UNSUPPORTED,
                     "oneDNN: %s: %s", call, dnnl.status2str(status));
}

static enum dnnl_type type_of(enum format format) {
    return format == FORMAT_FLOAT32    ? DNNL_F32
           : format == FORMAT_FLOAT16  ? DNNL_F16
           : format == FORMAT_BFLOAT16 ? DNNL_BF16
                                       : DNNL_E4M3;
}

static void add(struct baseline *baseline, struct operand operand) {
    operand.values = operand.owned ? operand.owned : operand.values;
    baseline->operands[baseline->operand_count++] = operand;
}

/* [groups of K, n] in fp32, from a tensor with a row for every `block` output channels. */
static float *transposed_scales(const struct tensor *scales, size_t n, size_t width, size_t block) {
    size_t groups = scales->shape.columns;
    float *values = xcalloc(groups * n, sizeof *values);
    for (size_t i = 0; i < n; i++) {
        for (size_t group = 0; group < groups; group++)
            format_decode(scales->shape.format, scales->host, i * width / block * groups + group, 1,
                          &values[group * n + i]);
    }
    return values;
}

static void describe_fp8(struct baseline *baseline, const struct cell *cell, int64_t m, int64_t n,
                         int64_t k) {
    const struct tensor *a_scales = cell_tensor(cell, "a_scales");
    int64_t groups = (int64_t)a_scales->shape.columns;
    int64_t block_n = (int64_t)cell_size(cell, "block_n");
    int64_t block_k = (int64_t)cell_size(cell, "block_k");
    /* oneDNN's group must divide N, so a ragged N repeats its scales at a narrower width. */
    int64_t width = block_n;
    while (n % width || block_n % width)
        width--;
    add(baseline, (struct operand){DNNL_ARG_WEIGHTS,
                                   DNNL_E4M3,
                                   {k, n},
                                   DNNL_COLUMN_MAJOR,
                                   .values = cell_tensor(cell, "b")->host});
    add(baseline, (struct operand){DNNL_ARG_SCALES | DNNL_ARG_SRC,
                                   DNNL_F32,
                                   {m, groups},
                                   DNNL_ROW_MAJOR,
                                   {1, block_k},
                                   a_scales->host});
    add(baseline, (struct operand){DNNL_ARG_SCALES | DNNL_ARG_WEIGHTS,
                                   DNNL_F32,
                                   {groups, n / width},
                                   DNNL_ROW_MAJOR,
                                   {block_k, width},
                                   .owned = transposed_scales(cell_tensor(cell, "b_scales"),
                                                              n / width, width, block_n)});
}

static void describe_wna16(struct baseline *baseline, const struct cell *cell, int64_t n,
                           int64_t k) {
    const struct tensor *scales = cell_tensor(cell, "weight_scale");
    int64_t groups = (int64_t)scales->shape.columns;
    int64_t width = groups > 1 ? (int64_t)cell_size(cell, "group_size") : k;
    uint8_t *points = xcalloc(groups * n, 1);
    for (int64_t i = 0; i < groups * n; i++)
        points[i] = wna16_zero_point(cell, i % n, i / n);
    add(baseline, (struct operand){DNNL_ARG_WEIGHTS,
                                   cell_size(cell, "bits") == 4 ? DNNL_U4 : DNNL_U8,
                                   {k, n},
                                   DNNL_COLUMN_MAJOR,
                                   .values = cell_tensor(cell, "weight_packed")->host});
    add(baseline, (struct operand){DNNL_ARG_SCALES | DNNL_ARG_WEIGHTS,
                                   DNNL_F32,
                                   {groups, n},
                                   DNNL_ROW_MAJOR,
                                   {width, 1},
                                   .owned = transposed_scales(scales, n, 1, 1)});
    add(baseline, (struct operand){DNNL_ARG_ZERO_POINTS | DNNL_ARG_WEIGHTS,
                                   DNNL_U8,
                                   {groups, n},
                                   DNNL_ROW_MAJOR,
                                   {width, 1},
                                   .owned = points});
}

/* `widen` gives oneDNN the 16-bit activations as fp32, which is all that some CPUs take. */
static void describe(struct baseline *baseline, const struct cell *cell, bool widen) {
    const struct tensor *a = cell_tensor(cell, "a");
    int64_t m = (int64_t)cell_size(cell, "M");
    int64_t n = (int64_t)cell_size(cell, "N");
    int64_t k = (int64_t)cell_size(cell, "K");
    float *widened = widen ? xcalloc(m * k, sizeof *widened) : NULL;
    if (widen)
        format_decode(a->shape.format, a->host, 0, m * k, widened);
    baseline->output = widen ? FORMAT_FLOAT32 : cell_tensor(cell, "c")->shape.format;
    void *poison = xcalloc(m * n, format_size(baseline->output));
    tensor_fill_poison(poison, m * n * format_size(baseline->output));
    add(baseline, (struct operand){DNNL_ARG_SRC,
                                   widen ? DNNL_F32 : type_of(a->shape.format),
                                   {m, k},
                                   DNNL_ROW_MAJOR,
                                   .values = a->host,
                                   .owned = widened});
    add(baseline,
        (struct operand){
            DNNL_ARG_DST, type_of(baseline->output), {m, n}, DNNL_ROW_MAJOR, .owned = poison});
    if (cell->operation == &fp8_gemm_operation)
        describe_fp8(baseline, cell, m, n, k);
    else
        describe_wna16(baseline, cell, n, k);
}

static dnnl_status describe_operand(struct operand *operand, void *attributes) {
    int target = operand->argument & ~(DNNL_ARG_SCALES | DNNL_ARG_ZERO_POINTS);
    dnnl_status status = dnnl.memory_desc_create_with_tag(&operand->descriptor, 2, operand->sizes,
                                                          operand->type, operand->order);
    if (status != DNNL_SUCCESS || target == operand->argument)
        return status;
    return (operand->argument & DNNL_ARG_SCALES ? dnnl.primitive_attr_set_scales
                                                : dnnl.primitive_attr_set_zero_points)(
        attributes, target, BOTH_DIMENSIONS, 2, operand->group, operand->type);
}

static dnnl_status create_primitive(struct baseline *baseline) {
    struct operand *operands = baseline->operands;
    void *attributes = NULL;
    void *description = NULL;
    dnnl_status status = dnnl.primitive_attr_create(&attributes);
    for (size_t i = 0; status == DNNL_SUCCESS && i < baseline->operand_count; i++)
        status = describe_operand(&operands[i], attributes);
    enum dnnl_math mode = operands[SOURCE].type == DNNL_F16    ? DNNL_MATH_F16
                          : operands[SOURCE].type == DNNL_BF16 ? DNNL_MATH_BF16
                                                               : DNNL_MATH_STRICT;
    if (status == DNNL_SUCCESS && operands[WEIGHTS].type != DNNL_E4M3)
        status = dnnl.primitive_attr_set_fpmath_mode_v2(attributes, mode, 1);
    if (status == DNNL_SUCCESS)
        status = dnnl.matmul_primitive_desc_create(
            &description, baseline->engine, operands[SOURCE].descriptor,
            operands[WEIGHTS].descriptor, NULL, operands[DESTINATION].descriptor, attributes);
    if (status == DNNL_SUCCESS)
        status = dnnl.primitive_create(&baseline->primitive, description);
    dnnl.primitive_desc_destroy(description);
    dnnl.primitive_attr_destroy(attributes);
    return status;
}

static bool upload(const struct baseline *baseline, const struct operand *operand, void **memory,
                   struct fault *fault) {
    void *mapped;
    if (!succeeded(dnnl.memory_create(memory, operand->descriptor, baseline->engine, DNNL_ALLOCATE),
                   "allocating", fault) ||
        !succeeded(dnnl.memory_map_data(*memory, &mapped), "mapping", fault))
        return false;
    memcpy(mapped, operand->values, dnnl.memory_desc_get_size(operand->descriptor));
    return succeeded(dnnl.memory_unmap_data(*memory, mapped), "unmapping", fault);
}

static bool upload_all(struct baseline *baseline, const struct policy *policy,
                       const struct backend_device *device, struct fault *fault) {
    const struct operand *weights = &baseline->operands[WEIGHTS];
    baseline->copies =
        policy_copies(policy, device, dnnl.memory_desc_get_size(weights->descriptor));
    baseline->weights = xcalloc(baseline->copies, sizeof(void *));
    bool ok = true;
    for (size_t i = 0; ok && i < baseline->copies; i++)
        ok = upload(baseline, weights, &baseline->weights[i], fault);
    for (size_t i = 0; ok && i < baseline->operand_count; i++) {
        baseline->arguments[i].kind = baseline->operands[i].argument;
        if (i != WEIGHTS)
            ok = upload(baseline, &baseline->operands[i], &baseline->arguments[i].memory, fault);
    }
    return ok;
}

/* The runner is pinned, so the first GPU engine is its card. Profiling reads the timestamps that
 * the card gives each kernel, as we do for ours. */
static bool open_stream(struct baseline *baseline, bool on_card, struct fault *fault) {
    baseline->profiled = on_card;
    return succeeded(dnnl.engine_create(&baseline->engine, on_card ? DNNL_GPU : DNNL_CPU, 0),
                     "opening the device", fault) &&
           succeeded(dnnl.stream_create(&baseline->stream, baseline->engine,
                                        DNNL_IN_ORDER | (baseline->profiled ? DNNL_PROFILING : 0)),
                     "creating a stream", fault);
}

static struct baseline *create(const struct cell *cell, const struct policy *policy,
                               const struct backend_device *device, bool on_card, bool widen,
                               struct fault *fault) {
    struct baseline *baseline = xcalloc(1, sizeof *baseline);
    describe(baseline, cell, widen);
    if (open_stream(baseline, on_card, fault) &&
        succeeded(create_primitive(baseline), "this matmul on this device", fault) &&
        upload_all(baseline, policy, device, fault))
        return baseline;
    baseline_free(baseline);
    return NULL;
}

struct baseline *baseline_new(const struct cell *cell, const struct policy *policy,
                              const struct backend_device *device, const char *backend,
                              struct fault *fault) {
    bool on_cpu = text_equal(backend, "cpu");
    bool wna16 = cell->operation == &wna16_gemm_operation;
    if (!has_counterpart(cell, fault))
        return NULL;
    if (!on_cpu && (!text_equal(backend, "xpu") || device->simulated)) {
        fault_set(fault, TRIAL_UNSUPPORTED, "oneDNN has no engine for the card");
        return NULL;
    }
    if (!onednn_has_baseline(!on_cpu, fault))
        return NULL;
    if (wna16 && cell_size(cell, "K") * cell_size(cell, "bits") % 32) {
        fault_set(fault, TRIAL_UNSUPPORTED, "oneDNN takes no padded rows of packed weights");
        return NULL;
    }
    struct baseline *baseline = create(cell, policy, device, !on_cpu, false, fault);
    return !baseline && on_cpu && wna16 ? create(cell, policy, device, false, true, fault)
                                        : baseline;
}

void baseline_free(struct baseline *baseline) {
    if (!baseline)
        return;
    for (size_t i = 0; i < baseline->copies; i++)
        dnnl.memory_destroy(baseline->weights[i]);
    for (size_t i = 0; i < baseline->operand_count; i++) {
        if (i != WEIGHTS)
            dnnl.memory_destroy(baseline->arguments[i].memory);
        dnnl.memory_desc_destroy(baseline->operands[i].descriptor);
        free(baseline->operands[i].owned);
    }
    dnnl.primitive_destroy(baseline->primitive);
    dnnl.stream_destroy(baseline->stream);
    dnnl.engine_destroy(baseline->engine);
    free(baseline->weights);
    free(baseline);
}

static dnnl_status read_profile(const struct baseline *baseline, double *seconds) {
    int count = 0;
    dnnl_status status =
        dnnl.query_profiling_data(baseline->stream, DNNL_PROFILED_NANOSECONDS, &count, NULL);
    uint64_t *nanoseconds = xcalloc((size_t)count + 1, sizeof *nanoseconds);
    if (status == DNNL_SUCCESS)
        status = dnnl.query_profiling_data(baseline->stream, DNNL_PROFILED_NANOSECONDS, &count,
                                           nanoseconds);
    *seconds = 0;
    for (int i = 0; i < count; i++)
        *seconds += (double)nanoseconds[i] / 1e9;
    free(nanoseconds);
    return status;
}

bool baseline_time(struct baseline *baseline, size_t count, double *microseconds,
                   struct fault *fault) {
    double start = clock_now();
    dnnl_status status = baseline->profiled ? dnnl.reset_profiling(baseline->stream) : DNNL_SUCCESS;
    for (size_t i = 0; status == DNNL_SUCCESS && i < count; i++) {
        baseline->arguments[WEIGHTS].memory =
            baseline->weights[baseline->turn++ % baseline->copies];
        status = dnnl.primitive_execute(baseline->primitive, baseline->stream,
                                        (int)baseline->operand_count, baseline->arguments);
    }
    if (status == DNNL_SUCCESS)
        status = dnnl.stream_wait(baseline->stream);
    double seconds = clock_now() - start;
    if (status == DNNL_SUCCESS && baseline->profiled)
        status = read_profile(baseline, &seconds);
    *microseconds = seconds * 1e6 / (double)count;
    return succeeded(status, "running the matmul", fault);
}

bool baseline_compare(struct baseline *baseline, const struct cell *cell,
                      struct comparison *comparison, struct fault *fault) {
    struct tensor output = *cell_tensor(cell, "c");
    void *memory = baseline->arguments[DESTINATION].memory;
    enum format type = output.shape.format;
    output.shape.format = baseline->output;
    if (!succeeded(dnnl.memory_map_data(memory, &output.host), "mapping", fault))
        return false;
    compare_tensor_as(type, &output, output.expected, NULL, comparison);
    return succeeded(dnnl.memory_unmap_data(memory, output.host), "unmapping", fault);
}
