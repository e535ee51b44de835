/* Preloaded, it presents PoCL's CPU as two NVIDIA cards, of which the second has the UUID
 * GPU-7e577e57-7e57-7e57-7e57-7e577e577e57. It tests our host code, not NVIDIA's compiler. */
#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static const char verbose_option[] = " -cl-nv-verbose";
static const char verbose_log[] =
    "ptxas info    : Function properties for kernel\n"
    "ptxas         .     16 bytes stack frame, 24 bytes spill stores, 32 bytes spill loads\n"
    "ptxas info    : Used 96 registers, used 1 barriers, 12288 bytes smem\n";

/* Has the address of a device, and nothing else. */
static char first_card;
static cl_program verbose_program;

static cl_int answer(const void *value, size_t length, size_t size, void *out, size_t *needed) {
    if (needed)
        *needed = length;
    if (out && size < length)
        return CL_INVALID_VALUE;
    if (out)
        memcpy(out, value, length);
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type device_type, cl_uint num_entries,
                      cl_device_id *devices, cl_uint *num_devices) {
    if (device_type != CL_DEVICE_TYPE_GPU || num_entries < 2)
        return CL_DEVICE_NOT_FOUND;
    devices[0] = (cl_device_id)&first_card;
    *num_devices = 2;
    return REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &devices[1], NULL);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret) {
    unsigned char uuid[CL_UUID_SIZE_KHR] = {0};
    for (size_t i = 0; device != (cl_device_id)&first_card && i < sizeof uuid; i++)
        uuid[i] = i % 2 ? 0x57 : 0x7e;
    if (param_name == CL_DEVICE_UUID_KHR)
        return answer(uuid, sizeof uuid, param_value_size, param_value, param_value_size_ret);
    if (param_name == CL_DEVICE_VENDOR_ID)
        return answer(&(cl_uint){0x10de}, sizeof(cl_uint), param_value_size, param_value,
                      param_value_size_ret);
    if (device == (cl_device_id)&first_card)
        return CL_INVALID_DEVICE;
    if (param_name == CL_DEVICE_LOCAL_MEM_SIZE)
        return answer(&(cl_ulong){48 << 10}, sizeof(cl_ulong), param_value_size, param_value,
                      param_value_size_ret);
    return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                 param_value_size_ret);
}

cl_int clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list,
                      const char *options, void(CL_CALLBACK *pfn_notify)(cl_program, void *),
                      void *user_data) {
    char *plain = strdup(options);
    char *verbose = strstr(plain, verbose_option);
    if (verbose)
        *verbose = '\0';
    cl_int code =
        REAL(clBuildProgram)(program, num_devices, device_list, plain, pfn_notify, user_data);
    verbose_program = verbose && code == CL_SUCCESS ? program : NULL;
    free(plain);
    return code;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device,
                             cl_program_build_info param_name, size_t param_value_size,
                             void *param_value, size_t *param_value_size_ret) {
    if (program == verbose_program && param_name == CL_PROGRAM_BUILD_LOG)
        return answer(verbose_log, sizeof verbose_log, param_value_size, param_value,
                      param_value_size_ret);
    return REAL(clGetProgramBuildInfo)(program, device, param_name, param_value_size, param_value,
                                       param_value_size_ret);
}
