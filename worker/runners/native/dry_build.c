#include "worker/runners/native/dry_build.h"

#include "common/base/elf.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/rng.h"
#include "common/base/table.h"
#include "worker/runners/native/call.h"
#include "worker/runners/native/inspect.h"
#include "worker/runners/native/level_zero/compiler.h"
#include "worker/runners/native/level_zero/inner_loop.h"
#include "worker/runners/native/level_zero/ze_info.h"

#include <stdlib.h>

enum {
    MAX_CONFIGS = 10000,
    MAX_CODE_BYTES = 64 << 20,
    DRAWS_A_CONFIG = 1000,
};

struct dry_run {
    const struct manifest *manifest;
    const json_t *scope;
    struct ze_compiler *compiler;
    const char *folder;
    json_t *built; /* the recipes' hashes, since stages and configs share binaries */
    struct table *table;
};

static bool build_binary(struct dry_run *run, const struct backend_build *build,
                         struct backend_program *needs, struct inner_loop *loop,
                         struct error *error) {
    struct fault fault = {0};
    struct text module = {0};
    bool native = false;
    const char *warning = ze_compiler_warning(run->compiler);
    bool ok = (ze_compiler_build(run->compiler, build, run->folder, &fault) &&
               ze_module_read(run->folder, &module, &native, &fault)) ||
              error_set(error, ERROR_FAILED, "%s", fault.message);
    if (ok && !native)
        ok = error_set(error, ERROR_FAILED, "no ocloc in PATH knows this card%s%s",
                       warning ? ": " : "", warning ? warning : "");
    if (ok && !ze_info_read(module.data, module.length, build->entry, needs))
        ok = error_set(error, ERROR_FAILED, "the machine code has no kernel '%s'", build->entry);
    struct elf_section code = {0};
    char *section = xasprintf(".text.%s", build->entry);
    if (ok && elf_find_section(module.data, module.length, section, &code))
        *loop = inner_loop_find(code.bytes, code.length);
    free(section);
    text_free(&module);
    return ok;
}

static const char *describe_loop(struct inner_loop loop, char text[64]) {
    if (!loop.dpas)
        return "none";
    snprintf(text, 64, "%zu of %zu, %.1f%%", loop.dpas, loop.instructions,
             100.0 * (double)loop.dpas / (double)loop.instructions);
    return text;
}

static bool build_stage(struct dry_run *run, const struct call_stage *stage, const char *config,
                        struct error *error) {
    char hash[HASH_TEXT_SIZE];
    hash_json(stage->recipe, hash);
    if (json_object_get(run->built, hash))
        return true;
    json_object_set_new(run->built, hash, json_true());
    struct backend_build build;
    struct backend_program needs;
    struct inner_loop loop = {0};
    if (!call_build(run->manifest, stage->recipe, &build, error) ||
        !build_binary(run, &build, &needs, &loop, error))
        return false;
    table_cell(run->table, "%s", build.entry);
    table_cell(run->table, "%lld", (long long)needs.registers);
    table_cell(run->table, "%lld", (long long)needs.spill_bytes);
    table_cell(run->table, "%lld", (long long)needs.local_bytes);
    table_cell(run->table, "%s", describe_loop(loop, (char[64]){0}));
    table_cell(run->table, "%s", stage->tuned ? config : "any");
    return true;
}

static bool build_config(struct dry_run *run, const json_t *config, struct error *error) {
    char *described = json_describe(config);
    struct call *call = call_new(run->manifest, run->scope, config, error);
    bool ok = call != NULL;
    for (size_t i = 0; ok && i < call->stage_count; i++)
        ok = build_stage(run, &call->stages[i], described, error);
    if (!ok)
        error_prefix(error, "%s", described);
    call_free(call);
    free(described);
    return ok;
}

static bool build_sample(struct dry_run *run, int64_t count, struct error *error) {
    struct kernel_rules *rules = kernel_rules_new(run->manifest->kernel, "xpu", NULL, error);
    bool ok = rules && build_config(run, kernel_rules_default(rules), error);
    struct rng rng = {0};
    int64_t batch = json_get_int(run->scope, "M", 1);
    for (int64_t draws = count * DRAWS_A_CONFIG; ok && count > 0 && draws > 0; draws--) {
        const struct space *space = kernel_rules_space(rules);
        uint64_t index = rng_below(&rng, space->size);
        if (!kernel_rules_searchable(rules, run->scope, batch, index))
            continue;
        json_t *config = space_config_to_json(space, index);
        ok = build_config(run, config, error);
        json_decref(config);
        count--;
    }
    kernel_rules_free(rules);
    return ok;
}

static bool build_in_scratch(struct dry_run *run, const char *pci_id, int64_t count,
                             struct error *error) {
    char *folder = folder_create_temporary("tunefleet-build", error);
    if (!folder)
        return false;
    struct fault fault = {0};
    run->folder = folder;
    run->compiler = ze_compiler_find(pci_id, folder, &fault);
    run->built = json_object();
    run->table =
        table_new("entry|>registers|>spill bytes|>local bytes|>DPAS in the inner loop|config");
    bool ok = run->compiler ? build_sample(run, count, error)
                            : error_set(error, ERROR_FAILED, "%s", fault.message);
    table_finish(run->table, stdout);
    json_decref(run->built);
    ze_compiler_free(run->compiler);
    folder_remove(folder);
    free(folder);
    return ok;
}

bool dry_build(const char *kernel, const char *pci_id, const char *count, const char *cell,
               struct error *error) {
    int64_t configs;
    if (!text_to_int(count, &configs) || configs < 0 || configs > MAX_CONFIGS)
        return error_set(error, ERROR_INPUT, "COUNT must be from 0 to %d", MAX_CONFIGS);
    struct manifest *manifest = manifest_open(kernel, error);
    json_t *scope = manifest ? inspect_scope(manifest, cell, error) : NULL;
    bool ok = scope && build_in_scratch(&(struct dry_run){manifest, scope}, pci_id, configs, error);
    json_decref(scope);
    native_manifest_free(manifest);
    return ok;
}

bool inner_loop_print(const char *path, struct error *error) {
    struct text code = {0};
    bool ok = file_read(path, MAX_CODE_BYTES, &code, error);
    if (ok)
        puts(describe_loop(inner_loop_find(code.data, code.length), (char[64]){0}));
    text_free(&code);
    return ok;
}
