#include "worker/doctor/tools.h"

#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "engine/vllm/install.h"
#include "worker/doctor/finding.h"
#include "worker/doctor/smoke_test.h"

#include <stdlib.h>
#include <string.h>

enum {
    PYTHON_SECONDS = 120
};

static const char python_script[] =
    "import importlib.util, os, platform, sys, sysconfig\n"
    "sys.path[:] = [p for p in sys.path if p]\n"
    "print('\\nversion=' + platform.python_version())\n"
    "print('lacks=' + ' and '.join(\n"
    "    m for m in ('torch', 'triton') if not importlib.util.find_spec(m)))\n"
    "folders = {sysconfig.get_path(n) for n in ('include', 'platinclude')}\n"
    "if not any(os.path.exists(f + '/Python.h') for f in folders): print('headers=missing')\n";

/* The rest of the line after `key`, or "". The caller frees. */
static char *answer_to(const char *output, const char *key) {
    const char *start = output ? strstr(output, key) : NULL;
    start = start ? start + strlen(key) : "";
    return xasprintf("%.*s", (int)strcspn(start, "\r\n"), start);
}

static bool check_python(const char *given, bool *has_headers, json_t *findings) {
    enum verdict trouble = given ? VERDICT_FAILED : VERDICT_ABSENT;
    char *python = process_find(given ? given : "python3"), *output = NULL;
    const char *argv[] = {python, "-c", python_script, NULL};
    struct error why;
    error_set(&why, ERROR_INPUT, "%s is not a program that can be run", given ? given : "python3");
    bool runs = python &&
                process_run(&(struct process_options){.argv = argv}, PYTHON_SECONDS, &output, &why);
    char *version = answer_to(output, "\nversion="), *lacks = answer_to(output, "\nlacks=");
    bool usable = runs && !*lacks;
    *has_headers = !output || !strstr(output, "\nheaders=missing");
    if (usable)
        finding_add(findings, "python", VERDICT_OK, "%s %s has torch and Triton", python, version);
    else
        finding_fix(runs ? finding_add(findings, "python", trouble, "%s %s lacks %s", python,
                                       version, lacks)
                         : finding_add(findings, "python", trouble, "%s", why.message),
                    "for Triton kernels, which vLLM's are, give --python the interpreter that "
                    "runs vLLM; native kernels need no Python");
    free(lacks);
    free(version);
    free(output);
    free(python);
    return usable;
}

static bool check_vllm(const struct runner_settings *settings, json_t *findings) {
    struct vllm_install vllm;
    struct error why;
    bool found = vllm_locate(settings->vllm, settings->python, &vllm, &why);
    if (found)
        finding_add(findings, "vllm", VERDICT_OK, "%s in %s", vllm.version, vllm.package);
    else
        finding_fix(finding_add(findings, "vllm", settings->vllm ? VERDICT_FAILED : VERDICT_ABSENT,
                                "%s", settings->vllm ? why.message : "none is installed"),
                    "to tune vLLM's kernels, run in vLLM's environment or give --vllm its source");
    vllm_install_free(&vllm);
    return found;
}

/* The first of the names that is in PATH, or NULL. The caller frees. */
static char *find_any(const char *const *names, size_t count) {
    char *path = NULL;
    for (size_t i = 0; i < count && !path; i++)
        path = names[i] && *names[i] ? process_find(names[i]) : NULL;
    return path;
}

/* Triton builds its launchers at run time: in C++ for Intel cards, and in C for the others. */
static void check_host_compiler(bool has_xpu, bool has_headers, json_t *findings) {
    const char *c[] = {getenv("CC"), "gcc", "clang"};
    const char *cxx[] = {getenv("CXX"), "icpx", "clang++", "g++"};
    char *path = has_xpu ? find_any(cxx, ARRAY_LENGTH(cxx)) : find_any(c, ARRAY_LENGTH(c));
    if (path && has_headers)
        finding_add(findings, "host-compiler", VERDICT_OK, "%s", path);
    else
        finding_fix(finding_add(findings, "host-compiler", VERDICT_WARNING,
                                "Triton builds its launchers with %s, which is missing",
                                path      ? "Python.h"
                                : has_xpu ? "a C++ compiler"
                                          : "a C compiler"),
                    "install g++ and python3-dev");
    free(path);
}

static void check_ocloc(const struct runner_settings *settings, const struct device *xpu,
                        json_t *findings) {
    char *path = process_find("ocloc");
    struct error why = {.message = "not in PATH"};
    if (path && smoke_test_compiler(settings, xpu, &why))
        finding_add(findings, "ocloc", VERDICT_OK, "%s builds for %s", path, xpu->pci_id);
    else
        finding_fix(finding_add(findings, "ocloc", VERDICT_WARNING,
                                "each card waits while the driver compiles, and native kernels "
                                "cannot use the matrix engines: %s",
                                why.message),
                    "install intel-ocloc, libigc2 and libigdfcl2 from the same source as Intel's "
                    "driver");
    free(path);
}

struct tools tools_check(const struct runner_settings *settings, const struct device *xpu,
                         json_t *findings) {
    bool has_headers;
    struct tools tools = {.triton = check_python(settings->python, &has_headers, findings)};
    tools.vllm = check_vllm(settings, findings);
    if (tools.triton)
        check_host_compiler(xpu != NULL, has_headers, findings);
    if (xpu)
        check_ocloc(settings, xpu, findings);
    return tools;
}
