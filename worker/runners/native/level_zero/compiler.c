#include "worker/runners/native/level_zero/compiler.h"

#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/process.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_MODULE_BYTES = 256 << 20,
    /* The worker's own limit on a compile is the one that counts. */
    BUILD_SECONDS = 3600,
    VERSION_SECONDS = 120,
    /* Before 15, SPIR-V needs no flag for typed pointers; from 17 there are none. */
    FIRST_OPAQUE_LLVM = 15,
    LAST_TYPED_LLVM = 16,
    OLDEST_LLVM = 14,
    NEWEST_LLVM = 24,
};

struct ze_compiler {
    char *ocloc;         /* NULL where clang and the translator are used */
    char *ocloc_failure; /* why one that is in PATH is not used */
    char *target;
    char *clang;
    char *translator;
    int llvm;
};

struct command_line {
    char **words;
    size_t count;
};

#define ADD_WORDS(line, ...) add_words(line, (const char *const[]){__VA_ARGS__, NULL})

static void add_words(struct command_line *line, const char *const *words) {
    for (; *words; words++)
        *ARRAY_APPEND(line->words, line->count) = xstrdup(*words);
}

/* Frees the words. ocloc writes its diagnostics to stdout, and clang to stderr. */
static bool run_compiler(struct command_line *line, struct fault *fault) {
    *ARRAY_APPEND(line->words, line->count) = NULL;
    struct process_options options = {.argv = (const char *const *)line->words};
    struct error error;
    char *output = NULL;
    bool ok =
        process_run(&options, BUILD_SECONDS, &output, &error) ||
        fault_set(fault, TRIAL_COMPILE_ERROR, "%.2000s%s", output ? output : "", error.message);
    free(output);
    for (size_t i = 0; i < line->count; i++)
        free(line->words[i]);
    free(line->words);
    *line = (struct command_line){0};
    return ok;
}

const char *ze_register_option(int registers) {
    if (!registers)
        return "";
    return registers > 128 ? "-cl-intel-256-GRF-per-thread" : "-cl-intel-128-GRF-per-thread";
}

static bool build_machine_code(const struct ze_compiler *compiler,
                               const struct backend_build *build, const char *source,
                               const char *folder, struct fault *fault) {
    char *options =
        xasprintf("-cl-std=CL1.2 %s %s", ze_register_option(build->registers), build->defines);
    struct command_line line = {0};
    ADD_WORDS(&line, compiler->ocloc, "compile", "-q", "-file", source, "-device", compiler->target,
              "-options", options, "-out_dir", folder, "-output", "kernel", "-output_no_suffix");
    free(options);
    return run_compiler(&line, fault);
}

static bool build_spirv(const struct ze_compiler *compiler, const struct backend_build *build,
                        const char *source, const char *folder, struct fault *fault) {
    char *bitcode = xasprintf("%s/kernel.bc", folder), *spirv = xasprintf("%s/kernel.spv", folder);
    /* The driver optimises. LLVM's passes emit instructions that the translator rejects, and -O0
     * would mark every function as not to be inlined or optimised. */
    struct command_line line = {0};
    ADD_WORDS(&line, compiler->clang, "-c", "-target", "spir64", "-cl-std=CL1.2", "-O2", "-Xclang",
              "-disable-llvm-passes", "-emit-llvm", source, "-o", bitcode);
    if (compiler->llvm >= FIRST_OPAQUE_LLVM && compiler->llvm <= LAST_TYPED_LLVM)
        ADD_WORDS(&line, "-Xclang", "-no-opaque-pointers");
    char *defines = xstrdup(build->defines), *rest = NULL;
    for (char *word = strtok_r(defines, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        ADD_WORDS(&line, word);
    bool ok = run_compiler(&line, fault);
    if (ok) {
        ADD_WORDS(&line, compiler->translator, "--spirv-max-version=1.2", bitcode, "-o", spirv);
        ok = run_compiler(&line, fault);
    }
    unlink(bitcode);
    free(defines);
    free(bitcode);
    free(spirv);
    return ok;
}

static const char *module_file(bool native) {
    return native ? "kernel.bin" : "kernel.spv";
}

const char *ze_compiler_output(const struct ze_compiler *compiler) {
    return module_file(compiler->ocloc != NULL);
}

static bool read_module_file(const char *folder, bool native, struct text *module,
                             char hash[HASH_TEXT_SIZE], struct error *error) {
    char *path = xasprintf("%s/%s", folder, module_file(native));
    bool ok = file_read(path, MAX_MODULE_BYTES, module, error);
    if (ok)
        hash_bytes(module->data, module->length, hash);
    free(path);
    return ok;
}

/* Drivers crash on damaged modules, so a checksum goes with each. */
static bool write_record(const char *folder, bool native, struct error *error) {
    struct text module = {0};
    char hash[HASH_TEXT_SIZE];
    bool ok = read_module_file(folder, native, &module, hash, error);
    text_free(&module);
    if (!ok)
        return false;
    json_t *record = json_pack("{s:b, s:s}", "native", native, "hash", hash);
    char *path = xasprintf("%s/module.json", folder), *text = json_compact(record);
    ok = file_write_atomic(path, text, strlen(text), 0644, error);
    json_decref(record);
    free(path);
    free(text);
    return ok;
}

bool ze_compiler_build(const struct ze_compiler *compiler, const struct backend_build *build,
                       const char *folder, struct fault *fault) {
    char *source = xasprintf("%s/kernel.cl", folder);
    bool native = compiler->ocloc != NULL;
    struct error error;
    bool ok = file_write_atomic(source, build->source, strlen(build->source), 0644, &error) ||
              fault_set(fault, TRIAL_COMPILE_ERROR, "%s", error.message);
    ok = ok && (native ? build_machine_code : build_spirv)(compiler, build, source, folder, fault);
    ok = ok && (write_record(folder, native, &error) ||
                fault_set(fault, TRIAL_COMPILE_ERROR, "%s", error.message));
    free(source);
    return ok;
}

bool ze_module_read(const char *folder, struct text *module, bool *native, struct fault *fault) {
    struct error error;
    char hash[HASH_TEXT_SIZE], *path = xasprintf("%s/module.json", folder);
    json_t *record = json_read_file(path, &error);
    *native = json_get_bool(record, "native");
    bool ok = record && read_module_file(folder, *native, module, hash, &error) &&
              (text_equal(hash, json_get_string(record, "hash", NULL)) ||
               error_set(&error, ERROR_FAILED, "%s/%s is damaged", folder, module_file(*native)));
    json_decref(record);
    free(path);
    if (!ok) {
        fault_set(fault, TRIAL_COMPILE_ERROR, "%s", error.message);
        fault->corrupt = true;
    }
    return ok;
}

/* A distribution's ocloc may be older than the card, and only a build shows that. */
static bool find_ocloc(struct ze_compiler *compiler, const char *pci_id, const char *scratch) {
    if (!text_starts_with(pci_id, "8086:") || !(compiler->ocloc = process_find("ocloc")))
        return false;
    compiler->target = xasprintf("0x%s", pci_id + strlen("8086:"));
    const struct backend_build probe = {
        .source = "kernel void probe(global int *out) { *out = 1; }", .defines = ""};
    char *folder = xasprintf("%s/ocloc-XXXXXX", scratch);
    struct fault why = {.message = "cannot create a folder to build in"};
    bool created = mkdtemp(folder) != NULL;
    bool works = created && ze_compiler_build(compiler, &probe, folder, &why);
    if (created)
        folder_remove(folder);
    free(folder);
    if (!works) {
        compiler->ocloc_failure =
            xasprintf("%s cannot build for card %s: %.1000s", compiler->ocloc, pci_id, why.message);
        free(compiler->ocloc);
        compiler->ocloc = NULL;
    }
    return works;
}

/* The translator only reads the bitcode of its own LLVM version. */
static bool find_clang(struct ze_compiler *compiler) {
    for (compiler->llvm = NEWEST_LLVM; compiler->llvm >= OLDEST_LLVM; compiler->llvm--) {
        char *clang = xasprintf("clang-%d", compiler->llvm);
        char *translator = xasprintf("llvm-spirv-%d", compiler->llvm);
        free(compiler->clang);
        free(compiler->translator);
        compiler->clang = process_find(clang);
        compiler->translator = process_find(translator);
        free(clang);
        free(translator);
        if (compiler->clang && compiler->translator)
            return true;
    }
    return false;
}

struct ze_compiler *ze_compiler_find(const char *pci_id, const char *scratch, struct fault *fault) {
    struct ze_compiler *compiler = xcalloc(1, sizeof *compiler);
    if (find_ocloc(compiler, pci_id, scratch) || find_clang(compiler))
        return compiler;
    fault_set(fault, TRIAL_UNSUPPORTED,
              "no compiler for card %s: install an intel-ocloc that knows it, or clang-N and "
              "llvm-spirv-N of one version%s%s",
              pci_id, compiler->ocloc_failure ? "; " : "",
              compiler->ocloc_failure ? compiler->ocloc_failure : "");
    ze_compiler_free(compiler);
    return NULL;
}

void ze_compiler_free(struct ze_compiler *compiler) {
    if (!compiler)
        return;
    free(compiler->ocloc);
    free(compiler->ocloc_failure);
    free(compiler->target);
    free(compiler->clang);
    free(compiler->translator);
    free(compiler);
}

const char *ze_compiler_warning(const struct ze_compiler *compiler) {
    return compiler->ocloc_failure;
}

static void add_version(json_t *toolchain, const char *name, const char *program) {
    struct process_options options = {.argv = (const char *const[]){program, "--version", NULL}};
    struct error ignored;
    char *output = NULL;
    bool known = process_run(&options, VERSION_SECONDS, &output, &ignored);
    if (known)
        output[strcspn(output, "\n")] = '\0';
    json_object_set_new(toolchain, name, json_text(known ? output : "unknown"));
    free(output);
}

void ze_compiler_describe(const struct ze_compiler *compiler, json_t *toolchain) {
    if (compiler->ocloc)
        add_version(toolchain, "ocloc", compiler->ocloc);
    else
        add_version(toolchain, "clang", compiler->clang);
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && (text_starts_with(*variable, "IGC_") ||
                       text_starts_with(*variable, "NEOReadDebugKeys=")))
            json_object_setn_new(toolchain, *variable, equals - *variable, json_text(equals + 1));
    }
}
