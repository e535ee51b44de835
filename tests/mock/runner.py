#!/usr/bin/env python3
"""Stands in for Python and the Triton runner: `TRITON_INTERPRET=1 tunefleet ... --python THIS`.

It speaks docs/runners.md over a synthetic landscape, and marks its results as simulated.
MOCK_RUNNER holds a JSON script, or the path of a file that is read again for each request:

    {"log": PATH,                 every request is appended, with "pid", "role" and "at"
     "compile_seconds": 0, "trial_seconds": 0, "noise": 0.002, "vendor": false,
     "stock": {"factor": 1},      stock is timed, at this multiple of the default config's time
     "race": {NAME: {"time": 1, "ragged": 1, "padded": 1, "launch_us": 5, "error": 1}},
                                  the implementations of a race: times as multiples of stock's
     "simulated": true,           false lets the results earn vLLM's file names
     "ignored": [NAME],           parameters that change neither the program nor its time
     "shipped": config,           the entry that vLLM ships for every cell
     "version": "1",              of the toolchain
     "landscape": 0,              another number moves every optimum
     "faults": [{"op": "measure", "do": ACTION, "role": ROLE, "when": {NAME: value}, "times": n}]}

`op` is a request's, or "inputs", "plan trial" or "plan stock". `when` matches the config, the
problem, "batch" and "baseline". `times` counts across processes, in files beside the log.
ACTION is "crash", "hang", "garbage", "sleep" (with "seconds"), "touch" (with "path"), "leak" (with
"megabytes") or a trial status (with "message" and "fatal"); for a candidate also "wrong" (and
fast), "slow" (with "factor"), "corrupt" and "build" (with "seconds"), a driver's compile.
"""

import hashlib
import json
import math
import os
import random
import signal
import sys
import time
from pathlib import Path

ROLE = sys.argv[-1]
DEFAULT = {
    "BLOCK_SIZE_M": 64,
    "BLOCK_SIZE_N": 128,
    "BLOCK_SIZE_K": 128,
    "GROUP_SIZE_M": 32,
    "num_warps": 4,
    "num_stages": 2,
}
script = {}
leaked = []


class Failure(Exception):
    """Its argument is the answer."""


def read_script():
    text = os.environ.get("MOCK_RUNNER", "{}")
    return json.loads(text if text.startswith("{") else Path(text).read_text())


def say(answer):
    print(json.dumps(answer), flush=True)


def digest(*parts):
    return hashlib.md5(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def claim(index, times):
    for turn in range(times):
        try:
            Path(f"{script['log']}.fault{index}.{turn}").touch(exist_ok=False)
            return True
        except FileExistsError:
            pass
    return False


def inject(op, facts):
    """Acts out the first fault that matches. Returns it if the caller has to."""
    for index, fault in enumerate(script.get("faults", [])):
        if (
            fault.get("op", "measure") != op
            or fault.get("role", ROLE) != ROLE
            or any(facts.get(name) != value for name, value in fault.get("when", {}).items())
            or ("times" in fault and not claim(index, fault["times"]))
        ):
            continue
        action = fault["do"]
        if action == "crash":
            print("planted crash", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        elif action in ("hang", "sleep"):
            time.sleep(fault.get("seconds", 3600))
        elif action == "build":
            say({"running": running, "building": True})
            time.sleep(fault["seconds"])
            say({"running": running})
        elif action == "garbage":
            print('{"status": NaN', flush=True)
        elif action == "touch":
            Path(fault["path"]).touch()
        elif action == "leak":
            leaked.append(b"x" * (fault["megabytes"] << 20))
        elif action in ("wrong", "slow", "corrupt"):
            return fault
        else:
            message = fault.get("message", f"planted {action}")
            raise Failure({"status": action, "message": message, "fatal": "fatal" in fault})
    return {}


def effective(config):
    return {name: value for name, value in config.items() if name not in script.get("ignored", ())}


def true_time(problem, batch, config):
    """A bowl in the logarithms of the parameters, whose bottom moves with the batch."""
    best = {"BLOCK_SIZE_M": min(max(batch, 16), 128), "BLOCK_SIZE_N": 32 if batch < 128 else 128}
    factor = 1.0
    for name, value in effective(config).items():
        if isinstance(value, int) and value > 0:
            shift = int(digest(name, script.get("landscape", 0)), 16) % 3 - 1
            bottom = math.log2(best.get(name, DEFAULT.get(name, 4))) + shift
            factor *= 1 + (0.08 if name in best else 0.01) * (math.log2(value) - bottom) ** 2
    size = problem.get("N", 1024) * problem.get("K", problem.get("hidden", 1024))
    return (3 + size * (1 + batch / 64) / 2e6) * factor


def specialisation(cell):
    return "even" if cell["problem"].get("K", 0) % 2048 == 0 else "odd"


def race_plan(cell):
    names = script.get("race", {})
    candidates = [{"implementation": "stock", "pad": 4}] if cell["batch"] % 4 else []
    for name in names.keys() - {"stock"}:
        candidates.append({"implementation": name} | ({"tuned": True} if "-" in name else {}))
    notes = {"stock_kernel": "DeepGemmKernel", "environment": {"card": "mock"}}
    notes |= {"candidates": candidates, "dropped": {"MarlinKernel": "it repacks"}}
    return {"specialisation": "", "binaries": 1, "notes": notes}


def race_time(problem, batch, config):
    traits = script.get("race", {}).get(config["implementation"], {})
    kind = "padded" if "pad" in config else "ragged" if batch % 4 else "time"
    factor = traits.get(str(batch), traits.get(kind, traits.get("time", 1)))
    return true_time(problem, batch, DEFAULT) * factor, traits


def survey(request):
    manifest = json.loads(Path(request["kernel"], "kernel.json").read_text())
    default = {} if manifest["name"] == "triton-fp8-gemm" else {"default": DEFAULT}
    binaries = 2 if request["cells"] and "top_k" in request["cells"][0]["problem"] else 1
    notes = {"stock": digest(script["stock"], request["serve_flags"])} if "stock" in script else {}
    return {
        "toolchain": {"mock": script.get("version", "1")},
        "timing": "synthetic",
        "simulated": script.get("simulated", True),
        "plans": [
            race_plan(cell)
            if manifest.get("race")
            else {
                "specialisation": specialisation(cell),
                "binaries": binaries,
                "notes": notes,
            }
            | default
            | ({"shipped": script["shipped"]} if "shipped" in script else {})
            for cell in request["cells"]
        ],
    }


def plan(request):
    trials, recipes = [], {}
    for trial in request["trials"]:
        if "baseline" in trial:
            inject("plan stock", {})
            trials.append({"status": "ok", "binaries": []})
            continue
        try:
            inject("plan trial", trial["config"])
        except Failure as failure:
            trials.append(failure.args[0])
            continue
        keys = [
            digest(script.get("version", "1"), trial["config"], specialisation(trial), part)
            for part in range(2 if "top_k" in trial["problem"] else 1)
        ]
        recipes.update({key: {"key": key, "config": trial["config"]} for key in keys})
        trials.append({"status": "ok", "binaries": keys, "launch": "1"})
    return {"trials": trials, "recipes": recipes}


def compile_binary(request):
    time.sleep(script.get("compile_seconds", 0))
    try:
        Path(request["folder"], "binary").write_text(request["recipe"]["key"] * 128)
        Path(request["folder"], "code").write_text(digest(effective(request["recipe"]["config"])))
    except OSError as error:
        return {"status": "compile_error", "message": str(error)}
    return {"code": "code"}


def loads(key, folder):
    binary = Path(folder, "binary")
    return binary.exists() and binary.read_text() == key * 128


def measure_candidate(request, candidate):
    problem, batch, config = request["problem"], request["batch"], candidate["config"]
    baseline = candidate.get("baseline")
    if config is None and not baseline and not script.get("vendor"):
        return {"status": "unsupported", "message": "the mock has no vendor library"}
    fault = inject("measure", {**problem, **(config or {}), "batch": batch, "baseline": baseline})
    intact = all(loads(key, folder) for key, folder in candidate["binaries"].items())
    if fault.get("do") == "corrupt" or not intact:
        return {"status": "compile_error", "message": "cannot load the binary", "corrupt": True}
    wrong = fault.get("do") == "wrong"
    true_us = true_time(problem, batch, config or {}) * fault.get("factor", 0.1 if wrong else 1)
    traits = {}
    if config and "implementation" in config:
        true_us, traits = race_time(problem, batch, config)
    if baseline:
        stock_us = true_time(problem, batch, DEFAULT) * script["stock"]["factor"]
        true_us = stock_us if baseline == "stock" else 2.0
    count = candidate["samples"]
    if true_us > candidate.get("cutoff_us", math.inf):
        count = min(count, 1)
    noise = random.Random(digest(request["seed"], problem, batch, config))
    samples = [true_us * noise.lognormvariate(0, script.get("noise", 0.002)) for _ in range(count)]
    answer = {"status": "ok", "samples_us": samples, "registers": 64, "spill_bytes": 0}
    if baseline:
        answer["implementation"] = "DeepGemmKernel" if baseline == "stock" else "TritonKernel"
    if candidate["eager"]:
        answer["eager_us"] = [sample + traits.get("launch_us", 5) for sample in samples]
    if candidate["check"]:
        error = 0.5 if wrong else 0.002 * traits.get("error", 1)
        figures = {"relative_l2": error, "worst_patch": error, "non_finite": 0}
        befores = ["nan", "positive", "negative", *["timed"] * request["final"]]
        answer["check"] = {
            **figures,
            "guards_intact": True,
            "reference": "built-in",
            "launches": [{"before": before, "outputs": [figures]} for before in befores],
        }
    if script.get("trial_seconds"):
        time.sleep(script["trial_seconds"])
    return answer


def measure(request):
    global running
    inject("inputs", {**request["problem"], "batch": request["batch"]})
    start, candidates = time.monotonic(), []
    for running, candidate in enumerate(request["candidates"]):
        say({"running": running})
        try:
            candidates.append(measure_candidate(request, candidate))
        except Failure as failure:
            if failure.args[0]["fatal"]:
                raise
            candidates.append(failure.args[0])
    seconds = {"timing": time.monotonic() - start}
    return {"candidates": candidates, "seconds": seconds, "memory_gbps": 3000}


def log(request):
    entry = {**request, "pid": os.getpid(), "role": ROLE, "at": time.monotonic()}
    if request["op"] == "open":
        entry.update(environment=dict(os.environ))
    entry["nice"] = os.nice(0)
    with open(script["log"], "ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def main():
    global script
    handlers = {"survey": survey, "plan": plan, "compile": compile_binary, "measure": measure}
    for line in sys.stdin:
        request, script = json.loads(line), read_script()
        if "log" in script:
            log(request)
        try:
            if request["op"] != "measure":
                inject(request["op"], request.get("recipe", {}).get("config", {}))
            say({"status": "ok", **handlers.get(request["op"], lambda _: {})(request)})
        except Failure as failure:
            say(failure.args[0])


if __name__ == "__main__":
    main()
