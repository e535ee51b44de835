#include "worker/runners/native/baseline.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/operations/operation.h"

#include <assert.h>
#include <dnnl.h>
#include <dnnl_debug.h>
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

#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR < 306

struct baseline *baseline_new(const struct cell *cell, const struct policy *policy,
                              const struct backend_device *device, const char *backend,
                              struct fault *fault) {
    (void)policy;
    (void)device;
    (void)backend;
    if (has_counterpart(cell, fault))
        fault_set(fault, TRIAL_UNSUPPORTED,
                  "oneDNN %d.%d has no matmul with scales by block or group; that needs 3.6",
                  DNNL_VERSION_MAJOR, DNNL_VERSION_MINOR);
    return NULL;
}

void baseline_free(struct baseline *baseline) {
    assert(!baseline);
}

bool baseline_time(struct baseline *baseline, size_t count, double *microseconds,
                   struct fault *fault) {
    (void)baseline;
    (void)count;
    (void)microseconds;
    return fault_set(fault, TRIAL_UNSUPPORTED, "this oneDNN has no baseline");
}

bool baseline_compare(struct baseline *baseline, const struct cell *cell,
                      struct comparison *comparison, struct fault *fault) {
    (void)cell;
    (void)comparison;
    return baseline_time(baseline, 0, NULL, fault);
}

#else

enum {
    MAX_OPERANDS = 5,
    BOTH_DIMENSIONS = 3,
};

/* A matrix in oneDNN's terms: the weights are [K, N]. */
struct operand {
    int argument;
    dnnl_data_type_t type;
    dnnl_dims_t sizes;
    dnnl_format_tag_t order;
    dnnl_dims_t group; /* of scales and zero points */
    const void *values;
    void *owned;
    dnnl_memory_desc_t descriptor;
};

struct baseline {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    struct operand operands[MAX_OPERANDS]; /* source, destination, weights, then attributes */
    size_t operand_count;
    enum format output;
    dnnl_memory_t *weights;
    size_t copies;
    size_t turn;
    dnnl_exec_arg_t arguments[MAX_OPERANDS];
};

enum {
    SOURCE,
    DESTINATION,
    WEIGHTS,
};

static bool succeeded(dnnl_status_t status, const char *call, struct fault *fault) {
    return status == dnnl_success ||
           fault_set(fault, status == dnnl_out_of_memory ? TRIAL_OUT_OF_MEMORY : TRIAL_UNSUPPORTED,
                     "oneDNN: %s: %s", call, dnnl_status2str(status));
}

static dnnl_data_type_t type_of(enum format format) {
    return format == FORMAT_FLOAT32    ? dnnl_f32
           : format == FORMAT_FLOAT16  ? dnnl_f16
           : format == FORMAT_BFLOAT16 ? dnnl_bf16
                                       : dnnl_f8_e4m3;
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

static void describe_fp8(struct baseline *baseline, const struct cell *cell, dnnl_dim_t m,
                         dnnl_dim_t n, dnnl_dim_t k) {
    const struct tensor *a_scales = cell_tensor(cell, "a_scales");
    dnnl_dim_t groups = (dnnl_dim_t)a_scales->shape.columns;
    dnnl_dim_t block_n = (dnnl_dim_t)cell_size(cell, "block_n");
    dnnl_dim_t block_k = (dnnl_dim_t)cell_size(cell, "block_k");
    /* oneDNN's group must divide N, so a ragged N repeats its scales at a narrower width. */
    dnnl_dim_t width = block_n;
    while (n % width || block_n % width)
        width--;
    add(baseline, (struct operand){DNNL_ARG_WEIGHTS,
                                   dnnl_f8_e4m3,
                                   {k, n},
                                   dnnl_ba,
                                   .values = cell_tensor(cell, "b")->host});
    add(baseline, (struct operand){DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC,
                                   dnnl_f32,
                                   {m, groups},
                                   dnnl_ab,
                                   {1, block_k},
                                   a_scales->host});
    add(baseline, (struct operand){DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                                   dnnl_f32,
                                   {groups, n / width},
                                   dnnl_ab,
                                   {block_k, width},
                                   .owned = transposed_scales(cell_tensor(cell, "b_scales"),
                                                              n / width, width, block_n)});
}

static void describe_wna16(struct baseline *baseline, const struct cell *cell, dnnl_dim_t n,
                           dnnl_dim_t k) {
    const struct tensor *scales = cell_tensor(cell, "weight_scale");
    dnnl_dim_t groups = (dnnl_dim_t)scales->shape.columns;
    dnnl_dim_t width = groups > 1 ? (dnnl_dim_t)cell_size(cell, "group_size") : k;
    uint8_t *points = xcalloc(groups * n, 1);
    for (dnnl_dim_t i = 0; i < groups * n; i++)
        points[i] = wna16_zero_point(cell, i % n, i / n);
    add(baseline, (struct operand){DNNL_ARG_WEIGHTS,
                                   cell_size(cell, "bits") == 4 ? dnnl_u4 : dnnl_u8,
                                   {k, n},
                                   dnnl_ba,
                                   .values = cell_tensor(cell, "weight_packed")->host});
    add(baseline, (struct operand){DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                                   dnnl_f32,
                                   {groups, n},
                                   dnnl_ab,
                                   {width, 1},
                                   .owned = transposed_scales(scales, n, 1, 1)});
    add(baseline, (struct operand){DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_WEIGHTS,
                                   dnnl_u8,
                                   {groups, n},
                                   dnnl_ab,
                                   {width, 1},
                                   .owned = points});
}

/* `widen` gives oneDNN the 16-bit activations as fp32, which is all that some CPUs take. */
static void describe(struct baseline *baseline, const struct cell *cell, bool widen) {
    const struct tensor *a = cell_tensor(cell, "a");
    dnnl_dim_t m = (dnnl_dim_t)cell_size(cell, "M");
    dnnl_dim_t n = (dnnl_dim_t)cell_size(cell, "N");
    dnnl_dim_t k = (dnnl_dim_t)cell_size(cell, "K");
    float *widened = widen ? xcalloc(m * k, sizeof *widened) : NULL;
    if (widen)
        format_decode(a->shape.format, a->host, 0, m * k, widened);
    baseline->output = widen ? FORMAT_FLOAT32 : cell_tensor(cell, "c")->shape.format;
    void *poison = xcalloc(m * n, format_size(baseline->output));
    tensor_fill_poison(poison, m * n * format_size(baseline->output));
    add(baseline, (struct operand){DNNL_ARG_SRC,
                                   widen ? dnnl_f32 : type_of(a->shape.format),
                                   {m, k},
                                   dnnl_ab,
                                   .values = a->host,
                                   .owned = widened});
    add(baseline, (struct operand){
                      DNNL_ARG_DST, type_of(baseline->output), {m, n}, dnnl_ab, .owned = poison});
    if (cell->operation == &fp8_gemm_operation)
        describe_fp8(baseline, cell, m, n, k);
    else
        describe_wna16(baseline, cell, n, k);
}

static dnnl_status_t describe_operand(struct operand *operand, dnnl_primitive_attr_t attributes) {
    int target = operand->argument & ~(DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS);
    dnnl_status_t status = dnnl_memory_desc_create_with_tag(&operand->descriptor, 2, operand->sizes,
                                                            operand->type, operand->order);
    if (status != dnnl_success || target == operand->argument)
        return status;
    return (operand->argument & DNNL_ARG_ATTR_SCALES ? dnnl_primitive_attr_set_scales
                                                     : dnnl_primitive_attr_set_zero_points)(
        attributes, target, BOTH_DIMENSIONS, 2, operand->group, operand->type);
}

static dnnl_status_t create_primitive(struct baseline *baseline) {
    struct operand *operands = baseline->operands;
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_primitive_desc_t description = NULL;
    dnnl_status_t status = dnnl_primitive_attr_create(&attributes);
    for (size_t i = 0; status == dnnl_success && i < baseline->operand_count; i++)
        status = describe_operand(&operands[i], attributes);
    dnnl_fpmath_mode_t mode = operands[SOURCE].type == dnnl_f16    ? dnnl_fpmath_mode_f16
                              : operands[SOURCE].type == dnnl_bf16 ? dnnl_fpmath_mode_bf16
                                                                   : dnnl_fpmath_mode_strict;
    if (status == dnnl_success && operands[WEIGHTS].type != dnnl_f8_e4m3)
        status = dnnl_primitive_attr_set_fpmath_mode_v2(attributes, mode, 1);
    if (status == dnnl_success)
        status = dnnl_matmul_primitive_desc_create(
            &description, baseline->engine, operands[SOURCE].descriptor,
            operands[WEIGHTS].descriptor, NULL, operands[DESTINATION].descriptor, attributes);
    if (status == dnnl_success)
        status = dnnl_primitive_create(&baseline->primitive, description);
    dnnl_primitive_desc_destroy(description);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}

static bool upload(const struct baseline *baseline, const struct operand *operand,
                   dnnl_memory_t *memory, struct fault *fault) {
    void *mapped;
    if (!succeeded(
            dnnl_memory_create(memory, operand->descriptor, baseline->engine, DNNL_MEMORY_ALLOCATE),
            "allocating", fault) ||
        !succeeded(dnnl_memory_map_data(*memory, &mapped), "mapping", fault))
        return false;
    memcpy(mapped, operand->values, dnnl_memory_desc_get_size(operand->descriptor));
    return succeeded(dnnl_memory_unmap_data(*memory, mapped), "unmapping", fault);
}

static bool upload_all(struct baseline *baseline, const struct policy *policy,
                       const struct backend_device *device, struct fault *fault) {
    const struct operand *weights = &baseline->operands[WEIGHTS];
    baseline->copies =
        policy_copies(policy, device, dnnl_memory_desc_get_size(weights->descriptor));
    baseline->weights = xcalloc(baseline->copies, sizeof(dnnl_memory_t));
    bool ok = true;
    for (size_t i = 0; ok && i < baseline->copies; i++)
        ok = upload(baseline, weights, &baseline->weights[i], fault);
    for (size_t i = 0; ok && i < baseline->operand_count; i++) {
        baseline->arguments[i].arg = baseline->operands[i].argument;
        if (i != WEIGHTS)
            ok = upload(baseline, &baseline->operands[i], &baseline->arguments[i].memory, fault);
    }
    return ok;
}

static struct baseline *create(const struct cell *cell, const struct policy *policy,
                               const struct backend_device *device, dnnl_engine_kind_t kind,
                               bool widen, struct fault *fault) {
    struct baseline *baseline = xcalloc(1, sizeof *baseline);
    describe(baseline, cell, widen);
    if (succeeded(dnnl_engine_create(&baseline->engine, kind, 0), "opening the device", fault) &&
        succeeded(dnnl_stream_create(&baseline->stream, baseline->engine, dnnl_stream_in_order),
                  "creating a stream", fault) &&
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
    /* The runner is pinned, so a single GPU engine is its card. */
    if (!on_cpu && (!text_equal(backend, "xpu") || device->simulated ||
                    dnnl_engine_get_count(dnnl_gpu) != 1)) {
        fault_set(fault, TRIAL_UNSUPPORTED, "this oneDNN has no engine for the card");
        return NULL;
    }
    if (wna16 && cell_size(cell, "K") * cell_size(cell, "bits") % 32) {
        fault_set(fault, TRIAL_UNSUPPORTED, "oneDNN takes no padded rows of packed weights");
        return NULL;
    }
    struct baseline *baseline =
        create(cell, policy, device, on_cpu ? dnnl_cpu : dnnl_gpu, false, fault);
    return !baseline && on_cpu && wna16 ? create(cell, policy, device, dnnl_cpu, true, fault)
                                        : baseline;
}

void baseline_free(struct baseline *baseline) {
    if (!baseline)
        return;
    for (size_t i = 0; i < baseline->copies; i++)
        dnnl_memory_destroy(baseline->weights[i]);
    for (size_t i = 0; i < baseline->operand_count; i++) {
        if (i != WEIGHTS)
            dnnl_memory_destroy(baseline->arguments[i].memory);
        dnnl_memory_desc_destroy(baseline->operands[i].descriptor);
        free(baseline->operands[i].owned);
    }
    dnnl_primitive_destroy(baseline->primitive);
    dnnl_stream_destroy(baseline->stream);
    dnnl_engine_destroy(baseline->engine);
    free(baseline->weights);
    free(baseline);
}

bool baseline_time(struct baseline *baseline, size_t count, double *microseconds,
                   struct fault *fault) {
    double start = clock_now();
    dnnl_status_t status = dnnl_success;
    for (size_t i = 0; status == dnnl_success && i < count; i++) {
        baseline->arguments[WEIGHTS].memory =
            baseline->weights[baseline->turn++ % baseline->copies];
        status = dnnl_primitive_execute(baseline->primitive, baseline->stream,
                                        (int)baseline->operand_count, baseline->arguments);
    }
    if (status == dnnl_success)
        status = dnnl_stream_wait(baseline->stream);
    *microseconds = (clock_now() - start) * 1e6 / (double)count;
    return succeeded(status, "running the matmul", fault);
}

bool baseline_compare(struct baseline *baseline, const struct cell *cell,
                      struct comparison *comparison, struct fault *fault) {
    struct tensor output = *cell_tensor(cell, "c");
    dnnl_memory_t memory = baseline->arguments[DESTINATION].memory;
    enum format type = output.shape.format;
    output.shape.format = baseline->output;
    if (!succeeded(dnnl_memory_map_data(memory, &output.host), "mapping", fault))
        return false;
    compare_tensor_as(type, &output, output.expected, NULL, comparison);
    return succeeded(dnnl_memory_unmap_data(memory, output.host), "unmapping", fault);
}

#endif
