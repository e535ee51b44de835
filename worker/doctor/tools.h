/* The programs that the runners need: Python with torch and Triton, vLLM, and compilers. */
#pragma once

#include "worker/child/runner.h"

struct tools {
    bool triton; /* the Python has torch and Triton */
    bool vllm;
};

/* What the user named must work; what they did not name may be absent. */
struct tools tools_check(const struct runner_settings *settings, const struct device *xpu,
                         json_t *findings);
