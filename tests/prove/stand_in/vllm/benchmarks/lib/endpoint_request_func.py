"""vLLM's real client, with the times that the server states, so that no test depends on speed."""

import os
import runpy

real = runpy.run_path(f"{os.environ['REAL_VLLM']}/benchmarks/lib/endpoint_request_func.py")
RequestFuncInput = real["RequestFuncInput"]


async def async_request_openai_completions(request, session):
    output = await real["async_request_openai_completions"](request, session)
    if output.success and not isinstance(request.prompt, str):
        steps = [float(word) / 1000 for word in output.generated_text.split()]
        assert len(steps) == len(output.itl) + 1
        output.start_time, output.latency = 0, sum(steps)
        output.ttft, *output.itl = steps
    return output
