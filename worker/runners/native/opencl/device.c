/* Finds a card among the OpenCL platforms. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/opencl/opencl.h"

#include <CL/cl_ext.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    INFO_SIZE = 512,
};

static const struct family {
    const char *backend;
    cl_device_type type;
    cl_uint vendor; /* 0: any */
    /* GPU drivers report a first- or second-level cache, not the last. */
    uint64_t least_cache_bytes;
    const char *remedy;
} families[] = {
    {"cpu", CL_DEVICE_TYPE_CPU, 0, 0, "install PoCL (pocl-opencl-icd)"},
    {"cuda", CL_DEVICE_TYPE_GPU, 0x10de, 64 << 20,
     "install the NVIDIA driver's OpenCL library (libnvidia-opencl.so.1)"},
    {"rocm", CL_DEVICE_TYPE_GPU, 0x1002, 256 << 20, "install ROCm's OpenCL runtime"},
};

const char *opencl_code_name(cl_int code) {
#define NAME(constant)                                                                             \
    case constant:                                                                                 \
        return #constant
    switch (code) {
        NAME(CL_DEVICE_NOT_AVAILABLE);
        NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAME(CL_OUT_OF_RESOURCES);
        NAME(CL_OUT_OF_HOST_MEMORY);
        NAME(CL_BUILD_PROGRAM_FAILURE);
        NAME(CL_INVALID_VALUE);
        NAME(CL_INVALID_COMMAND_QUEUE);
        NAME(CL_INVALID_MEM_OBJECT);
        NAME(CL_INVALID_BINARY);
        NAME(CL_INVALID_ARG_VALUE);
        NAME(CL_INVALID_ARG_SIZE);
        NAME(CL_INVALID_WORK_GROUP_SIZE);
        NAME(CL_INVALID_WORK_ITEM_SIZE);
        NAME(CL_INVALID_GLOBAL_WORK_SIZE);
        NAME(CL_INVALID_BUFFER_SIZE);
    default:
        return "OpenCL error";
    }
#undef NAME
}

bool opencl_fail(struct fault *fault, const char *call, cl_int code) {
    bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                  code == CL_INVALID_BUFFER_SIZE;
    return fault_set(fault, memory ? TRIAL_OUT_OF_MEMORY : TRIAL_CRASH, "%s: %s (%d)", call,
                     opencl_code_name(code), code);
}

static const char *device_text(cl_device_id id, cl_device_info what, char text[INFO_SIZE]) {
    if (clGetDeviceInfo(id, what, INFO_SIZE, text, NULL) != CL_SUCCESS)
        text[0] = '\0';
    return text;
}

static uint64_t device_bytes(cl_device_id id, cl_device_info what) {
    cl_ulong bytes = 0;
    clGetDeviceInfo(id, what, sizeof bytes, &bytes, NULL);
    return bytes;
}

/* NVIDIA's UUID is 16 bytes that its tools print in hex. AMD's is 16 hex digits, as text. */
static bool uuid_matches(const unsigned char uuid[CL_UUID_SIZE_KHR], const char *wanted) {
    char digits[INFO_SIZE];
    size_t length = 0;
    for (; *wanted && length + 1 < sizeof digits; wanted++) {
        if (isxdigit((unsigned char)*wanted))
            digits[length++] = *wanted;
    }
    digits[length] = '\0';
    if (length == CL_UUID_SIZE_KHR)
        return strncasecmp(digits, (const char *)uuid, length) == 0;
    char hex[2 * CL_UUID_SIZE_KHR + 1];
    for (size_t i = 0; i < CL_UUID_SIZE_KHR; i++)
        snprintf(hex + 2 * i, 3, "%02x", uuid[i]);
    return strcasecmp(digits, hex) == 0;
}

static size_t list_devices(const struct family *family, cl_device_id found[MAX_DEVICES]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    size_t count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint listed = 0;
        if (clGetDeviceIDs(platforms[i], family->type, MAX_DEVICES, ids, &listed) != CL_SUCCESS)
            continue;
        for (cl_uint j = 0; j < listed && j < MAX_DEVICES && count < MAX_DEVICES; j++) {
            cl_uint vendor = 0;
            clGetDeviceInfo(ids[j], CL_DEVICE_VENDOR_ID, sizeof vendor, &vendor, NULL);
            if (!family->vendor || vendor == family->vendor)
                found[count++] = ids[j];
        }
    }
    return count;
}

static cl_device_id find_device(const struct family *family, const struct backend_target *target,
                                struct fault *fault) {
    cl_device_id ids[MAX_DEVICES];
    size_t count = list_devices(family, ids);
    if (count == 0) {
        fault_set(fault, TRIAL_UNSUPPORTED, "OpenCL has no %s device: %s", family->backend,
                  family->remedy);
        return NULL;
    }
    if (family->type == CL_DEVICE_TYPE_CPU)
        return ids[0];
    for (size_t i = 0; i < count; i++) {
        unsigned char uuid[CL_UUID_SIZE_KHR];
        bool known =
            clGetDeviceInfo(ids[i], CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) == CL_SUCCESS;
        /* An old driver has no UUIDs, and then the pinning variable must have left one card. */
        if (known ? uuid_matches(uuid, target->uuid) : count == 1)
            return ids[i];
    }
    for (size_t i = 0; target->compile_only && i < count; i++) {
        char name[INFO_SIZE];
        if (text_equal(device_text(ids[i], CL_DEVICE_NAME, name), target->name))
            return ids[i];
    }
    fault_set(fault, TRIAL_UNSUPPORTED, "none of OpenCL's %zu %s devices has the UUID %s", count,
              family->backend, target->uuid);
    return NULL;
}

static bool create_context(struct opencl_device *device, const struct family *family,
                           struct fault *fault) {
    cl_device_id id = device->id;
    struct backend_device *base = &device->base;
    base->memory_bytes = device_bytes(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    base->max_local_bytes = device_bytes(id, CL_DEVICE_LOCAL_MEM_SIZE);
    base->cache_bytes = device_bytes(id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
    if (base->cache_bytes < family->least_cache_bytes)
        base->cache_bytes = family->least_cache_bytes;
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof(size_t), &base->max_group_size, NULL);
    clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &device->platform, NULL);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)device->platform, 0};
    cl_int code;
    device->context = clCreateContext(properties, 1, &id, NULL, NULL, &code);
    return device->context || opencl_fail(fault, "clCreateContext", code);
}

static void opencl_close(struct backend_device *base) {
    struct opencl_device *device = (struct opencl_device *)base;
    if (!device)
        return;
    if (device->context)
        clReleaseContext(device->context);
    opencl_clean_up(device);
    free(device);
}

static struct backend_device *opencl_open(const struct backend_target *target,
                                          struct fault *fault) {
    const struct family *family = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(families); i++)
        family = text_equal(families[i].backend, target->backend) ? &families[i] : family;
    if (!family) {
        fault_set(fault, TRIAL_UNSUPPORTED, "the native runner has no backend \"%s\"",
                  target->backend);
        return NULL;
    }
    struct opencl_device *device = xcalloc(1, sizeof *device);
    device->base.backend = &opencl_backend;
    device->base.simulated = target->simulated;
    device->nvidia = text_equal(target->backend, "cuda");
    if (opencl_prepare(device, target, fault) &&
        (device->id = find_device(family, target, fault)) && create_context(device, family, fault))
        return &device->base;
    opencl_close(&device->base);
    return NULL;
}

static json_t *opencl_toolchain(struct backend_device *base) {
    static const char *const variables[] = {
        "POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_METHOD", "POCL_MAX_PTHREAD_COUNT",
        "POCL_CPU_MAX_CU_COUNT",  "AMD_OCL_BUILD_OPTIONS",  "AMD_OCL_BUILD_OPTIONS_APPEND"};
    const struct opencl_device *device = (const struct opencl_device *)base;
    char text[INFO_SIZE] = "";
    json_t *toolchain = json_object();
    clGetPlatformInfo(device->platform, CL_PLATFORM_VERSION, sizeof text, text, NULL);
    json_object_set_new(toolchain, "opencl", json_text(text));
    json_object_set_new(toolchain, "opencl_device",
                        json_text(device_text(device->id, CL_DEVICE_NAME, text)));
    json_object_set_new(toolchain, "opencl_driver",
                        json_text(device_text(device->id, CL_DRIVER_VERSION, text)));
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++) {
        if (getenv(variables[i]))
            json_object_set_new(toolchain, variables[i], json_text(getenv(variables[i])));
    }
    return toolchain;
}

static const char *code_file(const struct backend_device *device) {
    (void)device;
    return "program.bin";
}

const struct backend opencl_backend = {
    .timing = "opencl-events",
    .open = opencl_open,
    .close = opencl_close,
    .toolchain = opencl_toolchain,
    .compile = opencl_compile,
    .code_file = code_file,
    .load = opencl_load,
    .unload = opencl_unload,
    .buffer_new = opencl_buffer_new,
    .buffer_view = opencl_buffer_view,
    .buffer_free = opencl_buffer_free,
    .queue_new = opencl_queue_new,
    .queue_free = opencl_queue_free,
    .write = opencl_write,
    .read = opencl_read,
    .submit = opencl_submit,
    .finish = opencl_finish,
    .run = opencl_run,
};
