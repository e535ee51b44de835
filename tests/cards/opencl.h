/* The OpenCL objects behind the test driver's handles. */
#pragma once

#include "tests/cards/driver.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

struct context {
    cl_device_id device;
    cl_context opencl;
};

struct kernel {
    struct context *context;
    cl_kernel opencl;
    size_t group[3];
};
