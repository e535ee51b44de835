/* A binary's folder holds program.bin, and program.json with its hash and its register use. */
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "worker/runners/native/opencl/opencl.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum {
    MAX_BINARY_BYTES = 256 << 20
};

static char *build_log(const struct opencl_device *device, cl_program program) {
    size_t size = 0;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = xcalloc(size + 1, 1);
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

/* Reads ptxas's "Used 96 registers" and "8 bytes spill stores". */
static int64_t number_before(const char *log, const char *words) {
    const char *end = strstr(log, words);
    const char *start = end;
    while (start && start > log && isdigit((unsigned char)start[-1]))
        start--;
    return start != end ? strtoll(start, NULL, 10) : -1;
}

static cl_program program_from_binary(const struct opencl_device *device,
                                      const struct text *binary) {
    const unsigned char *bytes = (const unsigned char *)binary->data;
    cl_program program = clCreateProgramWithBinary(device->context, 1, &device->id, &binary->length,
                                                   &bytes, NULL, NULL);
    if (!program || clBuildProgram(program, 1, &device->id, "", NULL, NULL) == CL_SUCCESS)
        return program;
    clReleaseProgram(program);
    return NULL;
}

static bool write_file(const char *folder, const char *name, const void *bytes, size_t length,
                       struct fault *fault) {
    struct error error;
    char *path = xasprintf("%s/%s", folder, name);
    bool ok = file_write_atomic(path, bytes, length, 0644, &error) ||
              fault_set(fault, TRIAL_CRASH, "%s", error.message);
    free(path);
    return ok;
}

/* PoCL generates its machine code when it is asked for the binary. */
static bool save(const struct opencl_device *device, cl_program program, const char *log,
                 const char *folder, struct fault *fault) {
    struct text binary = {0};
    cl_int code =
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size_t), &binary.length, NULL);
    binary.data = xcalloc(binary.length + 1, 1);
    if (code == CL_SUCCESS)
        code = clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(char *), &binary.data, NULL);
    char hash[HASH_TEXT_SIZE];
    hash_bytes(binary.data, binary.length, hash);
    char *facts = xasprintf(
        "{\"hash\": \"%s\", \"registers\": %" PRId64 ", \"spill_bytes\": %" PRId64 "}\n", hash,
        number_before(log, " registers"), number_before(log, " bytes spill stores"));
    bool ok = (code == CL_SUCCESS || opencl_fail(fault, "clGetProgramInfo", code)) &&
              write_file(folder, "program.bin", binary.data, binary.length, fault) &&
              write_file(folder, "program.json", facts, strlen(facts), fault);
    /* Loading the PTX once puts its machine code in the driver's cache. */
    cl_program loaded = ok && device->nvidia ? program_from_binary(device, &binary) : NULL;
    if (loaded)
        clReleaseProgram(loaded);
    free(facts);
    text_free(&binary);
    return ok;
}

static bool has_entry(cl_program program, const char *entry, struct fault *fault) {
    cl_kernel kernel = clCreateKernel(program, entry, NULL);
    if (!kernel)
        return fault_set(fault, TRIAL_COMPILE_ERROR, "the source has no kernel named %s", entry);
    clReleaseKernel(kernel);
    return true;
}

static bool group_fits(const struct backend_build *build, size_t limit, struct fault *fault) {
    size_t items = build->local[0] * build->local[1] * build->local[2];
    return items <= limit ||
           fault_set(fault, TRIAL_OUT_OF_RESOURCES,
                     "the work-group has %zu items, and the device allows %zu", items, limit);
}

bool opencl_compile(struct backend_device *base, const struct backend_build *build,
                    const char *folder, struct fault *fault) {
    const struct opencl_device *device = (const struct opencl_device *)base;
    if (!group_fits(build, base->max_group_size, fault))
        return false;
    cl_int code;
    const char *source = build->source;
    cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &code);
    if (!program)
        return opencl_fail(fault, "clCreateProgramWithSource", code);
    char *options =
        xasprintf("-cl-std=CL1.2 %s%s", build->defines, device->nvidia ? " -cl-nv-verbose" : "");
    code = clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    char *log = build_log(device, program);
    bool ok = code == CL_SUCCESS;
    if (ok)
        ok = has_entry(program, build->entry, fault) && save(device, program, log, folder, fault);
    else if (strstr(log, "too much shared") || strstr(log, "local memory ("))
        fault_set(fault, TRIAL_OUT_OF_RESOURCES, "%s", log);
    else
        fault_set(fault, TRIAL_COMPILE_ERROR, "%s", *log ? log : opencl_code_name(code));
    free(log);
    free(options);
    clReleaseProgram(program);
    return ok;
}

/* The hash comes first, because drivers abort on a damaged binary. */
static bool read_folder(const struct opencl_device *device, const char *folder, const char *entry,
                        struct opencl_program *program) {
    struct error error;
    struct text binary = {0};
    char *binary_path = xasprintf("%s/program.bin", folder);
    char *facts_path = xasprintf("%s/program.json", folder);
    json_t *facts = json_read_file(facts_path, &error);
    if (file_read(binary_path, MAX_BINARY_BYTES, &binary, &error) && binary.length > 0) {
        char hash[HASH_TEXT_SIZE];
        hash_bytes(binary.data, binary.length, hash);
        if (text_equal(hash, json_get_string(facts, "hash", NULL)))
            program->program = program_from_binary(device, &binary);
    }
    if (program->program)
        program->kernel = clCreateKernel(program->program, entry, NULL);
    program->base.registers = json_get_int(facts, "registers", -1);
    program->base.spill_bytes = json_get_int(facts, "spill_bytes", -1);
    json_decref(facts);
    free(facts_path);
    free(binary_path);
    text_free(&binary);
    return program->kernel != NULL;
}

static bool can_launch(const struct opencl_device *device, const struct backend_build *build,
                       struct opencl_program *program, struct fault *fault) {
    cl_uint arguments = 0;
    cl_ulong local_bytes = 0;
    size_t limit = device->base.max_group_size;
    clGetKernelInfo(program->kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL);
    clGetKernelWorkGroupInfo(program->kernel, device->id, CL_KERNEL_LOCAL_MEM_SIZE,
                             sizeof local_bytes, &local_bytes, NULL);
    /* NVIDIA answers 256 for kernels that launch with more, so there the launch decides. */
    if (!device->nvidia)
        clGetKernelWorkGroupInfo(program->kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof limit, &limit, NULL);
    program->base.argument_count = arguments;
    program->base.local_bytes = (int64_t)local_bytes;
    if (local_bytes > device->base.max_local_bytes)
        return fault_set(fault, TRIAL_OUT_OF_RESOURCES,
                         "the kernel needs %" PRIu64
                         " bytes of local memory, and the device has %" PRIu64,
                         (uint64_t)local_bytes, device->base.max_local_bytes);
    return group_fits(build, limit, fault);
}

struct backend_program *opencl_load(struct backend_device *base, const struct backend_build *build,
                                    const char *folder, struct fault *fault) {
    const struct opencl_device *device = (const struct opencl_device *)base;
    struct opencl_program *program = xcalloc(1, sizeof *program);
    memcpy(program->local, build->local, sizeof program->local);
    if (!read_folder(device, folder, build->entry, program)) {
        fault_set(fault, TRIAL_COMPILE_ERROR, "the binary in %s is missing or damaged", folder);
        fault->corrupt = true;
    } else if (can_launch(device, build, program, fault)) {
        return &program->base;
    }
    opencl_unload(&program->base);
    return NULL;
}

void opencl_unload(struct backend_program *base) {
    struct opencl_program *program = (struct opencl_program *)base;
    if (program && program->kernel)
        clReleaseKernel(program->kernel);
    if (program && program->program)
        clReleaseProgram(program->program);
    free(program);
}
