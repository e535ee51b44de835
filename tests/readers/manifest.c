/* Kernel manifests and their expressions. */
#include "worker/runners/native/manifest.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/expr.h"
#include "engine/layout.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define EXPRESSION_WORDS                                                                           \
    "+\n-\n*\n/\n%\n<<\n>>\n&&\n||\n==\n<\n!\n?\n:\n(\n)\n'\nM\n+ M\n* M\n/ 0\nmin(\ncdiv(\n"      \
    "next_pow2(\n1 ? "

static bool evaluate(const char *source, const json_t *scope, int64_t *result) {
    struct error error = {0};
    struct expr *expr = expr_parse(source, &error);
    bool ok = expr && expr_evaluate(expr, &scope, 1, result, &error);
    expr_free(expr);
    return ok || fuzz_refused(&error);
}

bool fuzz_expression(struct rng *rng) {
    static const char *const seeds[] = {
        "cdiv(M, 64) * cdiv(N, 128)",
        "128 % K == 0 || K <= 128",
        "mode == 'auto' ? min(M, 16) : max(N >> 2, 1 << 4)",
        "-M / -1 + next_pow2(N - 1) - (K & 7 | 8 ^ 3)",
        "!(M * N < 256 * 32) && M % -1 != 2",
    };
    static const json_int_t edges[] = {0, 1, -1, 64, 4096, INT32_MAX, INT64_MAX, INT64_MIN};
    json_t *scope = json_pack("{ss}", "mode", "auto");
    for (const char *name = "MNK"; *name; name++)
        json_object_setn_new(scope, name, 1, json_integer(PICK(rng, edges)));
    struct text source = {0};
    text_printf(&source, "%s", PICK(rng, seeds));
    mutate_bytes(rng, &source, EXPRESSION_WORDS);
    int64_t value, same;
    bool taken = evaluate(source.data, scope, &value);
    /* Wrapping it may pass a limit, but cannot change its value. */
    char *wrapped = xasprintf("max(%s, %s) * 1", source.data, source.data);
    assert(!taken || !evaluate(wrapped, scope, &same) || same == value);
    free(wrapped);
    text_free(&source);
    json_decref(scope);
    return taken;
}

static void write_folder(struct rng *rng) {
    static const char words[] = EXPRESSION_WORDS
        "\nstages\ntensors\ndefines\ndefault\nconstraints\nbackends\nbatch_sizes\nxpu\nmoe\n"
        "fp8-gemm\ncustom\nnative\ninput\noutput\nfloat32\n../x\nkernel.json";
    struct error error;
    char *seed = fuzz_pick_file(rng, "{kernels,examples/kernels}/*/");
    struct kernel *kernel = kernel_open(seed, &error);
    if (!kernel || !folder_remove("kernel") || !folder_create("kernel", 0700, &error))
        abort();
    const char *name;
    json_t *file;
    json_object_foreach (kernel->files, name, file) {
        struct text content = {0};
        if (text_equal(name, "kernel.json"))
            mutate_json(rng, kernel->manifest, words, &content);
        else
            text_printf(&content, "%s", json_string_value(file));
        char *path = xasprintf("kernel/%s", name);
        fuzz_write_file(path, &content);
        free(path);
        text_free(&content);
    }
    kernel_free(kernel);
    free(seed);
}

static json_t *make_problem(const struct kernel *kernel) {
    json_t *fields = json_object(), *value;
    const char *name;
    json_object_foreach (json_object_get(kernel->manifest, "problem"), name, value)
        if (json_is_null(value))
            json_object_set_new(fields, name, json_integer(256));
    struct error error = {0};
    json_t *problem = kernel_problem(kernel, fields, &error);
    assert(problem || !fuzz_refused(&error));
    json_decref(fields);
    return problem;
}

/* What a search may try must be a config of the space that breaks no constraint. */
static void check_rules(struct rng *rng, const struct kernel *kernel, const json_t *problem) {
    static const char *const backends[] = {"xpu", "cuda", "rocm", "cpu"};
    struct error error;
    struct kernel_rules *rules = kernel_rules_new(kernel, PICK(rng, backends), NULL, &error);
    if (!rules)
        return;
    const struct space *space = kernel_rules_space(rules);
    uint64_t index = rng_below(rng, space->size), again;
    json_t *config = space_config_to_json(space, index);
    assert(space_config_from_json(space, config, &again) && again == index);
    assert(!kernel_rules_searchable(rules, problem, 16, index) ||
           !kernel_rules_broken(rules, problem, 16, config));
    json_decref(config);
    kernel_rules_free(rules);
}

static bool check_native(const json_t *problem) {
    struct error error = {0};
    struct manifest *manifest = manifest_open("./kernel", &error);
    if (!manifest)
        return fuzz_refused(&error);
    json_decref(manifest_scope(manifest, problem, 16, &error));
    native_manifest_free(manifest);
    return true;
}

bool fuzz_manifest(struct rng *rng) {
    write_folder(rng);
    struct error error = {0};
    struct kernel *kernel = kernel_open("./kernel", &error);
    if (!kernel)
        return fuzz_refused(&error);
    json_t *problem = make_problem(kernel);
    if (problem) {
        check_rules(rng, kernel, problem);
        kernel_cost(kernel, "flops", problem, MAX_DIMENSION);
        char *file = layout_file_name(layout_of_kernel(kernel->manifest, false), kernel->name,
                                      problem, "card", &error);
        assert(!file || !strchr(file, '/'));
        free(file);
    }
    bool taken = problem && (!text_equal(kernel->runner, "native") || check_native(problem));
    json_decref(problem);
    kernel_free(kernel);
    return taken;
}
