/* The test driver's contexts, memory, modules and kernels. */
#include "tests/cards/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct module {
    struct context *context;
    cl_program opencl;
};

enum {
    MAX_PLATFORMS = 8,
    LOG_BYTES = 1 << 16,
};

static cl_device_id find_spirv_device(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        cl_device_id device;
        char formats[256] = "";
        if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL) &&
            !clGetDeviceInfo(device, CL_DEVICE_IL_VERSION, sizeof formats, formats, NULL) &&
            strstr(formats, "SPIR-V"))
            return device;
    }
    fputs("test driver: no OpenCL CPU device takes SPIR-V; see OCL_ICD_VENDORS\n", stderr);
    return NULL;
}

static ze_result_t context_create(ze_driver_handle_t driver, const ze_context_desc_t *description,
                                  ze_context_handle_t *out) {
    (void)driver, (void)description;
    cl_device_id device = find_spirv_device();
    cl_context opencl = device ? clCreateContext(NULL, 1, &device, NULL, NULL, NULL) : NULL;
    if (!opencl)
        return ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE;
    struct context *context = malloc(sizeof *context);
    *context = (struct context){device, opencl};
    *out = (ze_context_handle_t)context;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t context_destroy(ze_context_handle_t context) {
    clReleaseContext(((struct context *)context)->opencl);
    free(context);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t memory_allocate(ze_context_handle_t context,
                                   const ze_device_mem_alloc_desc_t *description, size_t size,
                                   size_t alignment, ze_device_handle_t device, void **out) {
    (void)description, (void)alignment, (void)device;
    *out = clSVMAlloc(((struct context *)context)->opencl, CL_MEM_READ_WRITE, size, 0);
    return *out ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

static ze_result_t memory_free(ze_context_handle_t context, void *memory) {
    clSVMFree(((struct context *)context)->opencl, memory);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t module_create(ze_context_handle_t handle, ze_device_handle_t device,
                                 const ze_module_desc_t *description, ze_module_handle_t *out,
                                 ze_module_build_log_handle_t *log) {
    (void)device;
    struct context *context = (struct context *)handle;
    if (description->format != ZE_MODULE_FORMAT_IL_SPIRV)
        return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
    cl_program program = clCreateProgramWithIL(context->opencl, description->pInputModule,
                                               description->inputSize, NULL);
    bool built = program && !clBuildProgram(program, 1, &context->device, "", NULL, NULL);
    if (log) {
        char *text = calloc(LOG_BYTES, 1);
        if (program)
            clGetProgramBuildInfo(program, context->device, CL_PROGRAM_BUILD_LOG, LOG_BYTES - 1,
                                  text, NULL);
        *log = (ze_module_build_log_handle_t)text;
    }
    if (!built) {
        if (program)
            clReleaseProgram(program);
        return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
    }
    struct module *module = malloc(sizeof *module);
    *module = (struct module){context, program};
    *out = (ze_module_handle_t)module;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t module_destroy(ze_module_handle_t module) {
    clReleaseProgram(((struct module *)module)->opencl);
    free(module);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t log_get(ze_module_build_log_handle_t log, size_t *size, char *out) {
    if (out)
        snprintf(out, *size, "%s", (char *)log);
    *size = strlen((char *)log) + 1;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t log_destroy(ze_module_build_log_handle_t log) {
    free(log);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t kernel_create(ze_module_handle_t handle, const ze_kernel_desc_t *description,
                                 ze_kernel_handle_t *out) {
    struct module *module = (struct module *)handle;
    cl_kernel opencl = clCreateKernel(module->opencl, description->pKernelName, NULL);
    if (!opencl)
        return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
    struct kernel *kernel = malloc(sizeof *kernel);
    *kernel = (struct kernel){module->context, opencl, {1, 1, 1}};
    *out = (ze_kernel_handle_t)kernel;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t kernel_destroy(ze_kernel_handle_t kernel) {
    clReleaseKernel(((struct kernel *)kernel)->opencl);
    free(kernel);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t kernel_properties(ze_kernel_handle_t handle, ze_kernel_properties_t *out) {
    const struct kernel *kernel = (struct kernel *)handle;
    cl_ulong local = 0;
    clGetKernelInfo(kernel->opencl, CL_KERNEL_NUM_ARGS, sizeof out->numKernelArgs,
                    &out->numKernelArgs, NULL);
    clGetKernelWorkGroupInfo(kernel->opencl, kernel->context->device, CL_KERNEL_LOCAL_MEM_SIZE,
                             sizeof local, &local, NULL);
    out->localMemSize = (uint32_t)local;
    out->spillMemSize = 0;
    out->maxSubgroupSize = 16;
    out->maxNumSubgroups = MAX_GROUP_SIZE / out->maxSubgroupSize;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t kernel_set_group(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
    if ((uint64_t)x * y * z > MAX_GROUP_SIZE)
        return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    memcpy(((struct kernel *)handle)->group, (size_t[]){x, y, z}, sizeof(size_t[3]));
    return ZE_RESULT_SUCCESS;
}

/* The runner's scalars have 4 bytes, so 8 are a pointer. */
static ze_result_t kernel_set_argument(ze_kernel_handle_t handle, uint32_t index, size_t size,
                                       const void *value) {
    cl_kernel kernel = ((struct kernel *)handle)->opencl;
    cl_int status = size == sizeof(void *)
                        ? clSetKernelArgSVMPointer(kernel, index, *(void *const *)value)
                        : clSetKernelArg(kernel, index, size, value);
    return status ? ZE_RESULT_ERROR_INVALID_ARGUMENT : ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetContextProcAddrTable(ze_api_version_t version,
                                             ze_context_dditable_t *table) {
    (void)version;
    table->pfnCreate = context_create;
    table->pfnDestroy = context_destroy;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetMemProcAddrTable(ze_api_version_t version, ze_mem_dditable_t *table) {
    (void)version;
    table->pfnAllocDevice = memory_allocate;
    table->pfnFree = memory_free;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetModuleProcAddrTable(ze_api_version_t version, ze_module_dditable_t *table) {
    (void)version;
    table->pfnCreate = module_create;
    table->pfnDestroy = module_destroy;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetModuleBuildLogProcAddrTable(ze_api_version_t version,
                                                    ze_module_build_log_dditable_t *table) {
    (void)version;
    table->pfnGetString = log_get;
    table->pfnDestroy = log_destroy;
    return ZE_RESULT_SUCCESS;
}

EXPORT ze_result_t zeGetKernelProcAddrTable(ze_api_version_t version, ze_kernel_dditable_t *table) {
    (void)version;
    table->pfnCreate = kernel_create;
    table->pfnDestroy = kernel_destroy;
    table->pfnGetProperties = kernel_properties;
    table->pfnSetGroupSize = kernel_set_group;
    table->pfnSetArgumentValue = kernel_set_argument;
    return ZE_RESULT_SUCCESS;
}
