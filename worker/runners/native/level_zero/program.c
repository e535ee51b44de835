/* Loads a compiled module, and refuses a kernel that the card could not launch. */
#include "common/base/memory.h"
#include "worker/runners/native/level_zero/compiler.h"
#include "worker/runners/native/level_zero/level_zero.h"
#include "worker/runners/native/level_zero/ze_info.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void append_build_log(ze_module_build_log_handle_t log, struct fault *fault) {
    size_t size = 0, used = strlen(fault->message);
    if (ze.zeModuleBuildLogGetString(log, &size, NULL) || size <= 1)
        return;
    char *text = xcalloc(size + 1, 1);
    if (ze.zeModuleBuildLogGetString(log, &size, text) == ZE_RESULT_SUCCESS)
        snprintf(fault->message + used, sizeof fault->message - used, "\n%s", text);
    free(text);
}

static bool create_module(const struct ze_device *device, const struct backend_build *build,
                          const struct text *code, bool native, struct ze_program *program,
                          struct fault *fault) {
    ze_module_desc_t module = {
        .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
        .format = native ? ZE_MODULE_FORMAT_NATIVE : ZE_MODULE_FORMAT_IL_SPIRV,
        .inputSize = code->length,
        .pInputModule = (const uint8_t *)code->data,
        .pBuildFlags = native ? "" : ze_register_option(build->registers),
    };
    ze_module_build_log_handle_t log = NULL;
    ze_module_handle_t handle;
    ze_result_t result =
        ze.zeModuleCreate(device->context, device->card->handle, &module, &handle, &log);
    bool too_large = result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    if (ze_check(result, "zeModuleCreate", too_large ? TRIAL_OUT_OF_RESOURCES : TRIAL_COMPILE_ERROR,
                 fault))
        program->module = handle;
    else if (log)
        append_build_log(log, fault);
    if (log)
        ze.zeModuleBuildLogDestroy(log);
    return result == ZE_RESULT_SUCCESS;
}

static bool fits_local_memory(const struct ze_device *device, const struct ze_program *program,
                              struct fault *fault) {
    return program->base.local_bytes <= (int64_t)device->base.max_local_bytes ||
           fault_set(fault, TRIAL_OUT_OF_RESOURCES,
                     "the kernel needs %" PRId64
                     " bytes of local memory, and the card has %" PRIu64,
                     program->base.local_bytes, device->base.max_local_bytes);
}

static bool set_group_size(const struct ze_device *device, const size_t local[3],
                           const ze_kernel_properties_t *about, struct ze_program *program,
                           struct fault *fault) {
    /* With 256 registers a thread, a core holds half as many threads. */
    size_t size = local[0] * local[1] * local[2], limit = device->base.max_group_size;
    size_t kernel_limit = (size_t)about->maxNumSubgroups * about->maxSubgroupSize;
    if (kernel_limit && kernel_limit < limit)
        limit = kernel_limit;
    if (size > limit)
        return fault_set(fault, TRIAL_OUT_OF_RESOURCES,
                         "the work-group has %zu items, and this kernel can have %zu", size, limit);
    return ZE_TRY(TRIAL_OUT_OF_RESOURCES, fault, zeKernelSetGroupSize, program->kernel,
                  (uint32_t)local[0], (uint32_t)local[1], (uint32_t)local[2]);
}

static bool create_kernel(const struct ze_device *device, const struct backend_build *build,
                          struct ze_program *program, struct fault *fault) {
    ze_kernel_desc_t kernel = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = build->entry};
    ze_kernel_handle_t handle;
    ze_result_t result = ze.zeKernelCreate(program->module, &kernel, &handle);
    if (result == ZE_RESULT_ERROR_INVALID_KERNEL_NAME)
        return fault_set(fault, TRIAL_COMPILE_ERROR, "the source has no kernel '%s'", build->entry);
    if (!ze_check(result, "zeKernelCreate", TRIAL_OUT_OF_RESOURCES, fault))
        return false;
    program->kernel = handle;
    ze_kernel_properties_t about = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
    if (!ZE_TRY(TRIAL_CRASH, fault, zeKernelGetProperties, handle, &about))
        return false;
    program->base.argument_count = about.numKernelArgs;
    program->base.local_bytes = about.localMemSize;
    if (program->base.spill_bytes < 0)
        program->base.spill_bytes = about.spillMemSize;
    return fits_local_memory(device, program, fault) &&
           set_group_size(device, build->local, &about, program, fault);
}

struct backend_program *ze_program_load(struct backend_device *base,
                                        const struct backend_build *build, const char *folder,
                                        struct fault *fault) {
    const struct ze_device *device = (struct ze_device *)base;
    struct ze_program *program = xcalloc(1, sizeof *program);
    program->base = (struct backend_program){.registers = -1, .spill_bytes = -1, .local_bytes = -1};
    struct text code = {0};
    bool native;
    bool ok = ze_module_read(folder, &code, &native, fault);
    if (ok && native)
        ze_info_read(code.data, code.length, build->entry, &program->base);
    ok = ok && fits_local_memory(device, program, fault) &&
         create_module(device, build, &code, native, program, fault) &&
         create_kernel(device, build, program, fault);
    text_free(&code);
    if (ok)
        return &program->base;
    ze_program_unload(&program->base);
    return NULL;
}

void ze_program_unload(struct backend_program *base) {
    struct ze_program *program = (struct ze_program *)base;
    if (!program)
        return;
    if (program->kernel)
        ze.zeKernelDestroy(program->kernel);
    if (program->module)
        ze.zeModuleDestroy(program->module);
    free(program);
}
