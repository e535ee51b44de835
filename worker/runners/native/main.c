/* tunefleet-native: compiles, checks and times OpenCL C kernels for a worker (docs/runners.md). */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/dry_build.h"
#include "worker/runners/native/inspect.h"
#include "worker/runners/native/session.h"

#include <fcntl.h>
#include <unistd.h>

static const char usage[] =
    "usage: tunefleet-native measure | compile     serve a worker on stdin and stdout\n"
    "       tunefleet-native check KERNEL [CELL]   check a kernel's manifest\n"
    "       tunefleet-native build KERNEL PCI_ID COUNT [CELL]\n"
    "                                              compile the default and COUNT other configs\n"
    "                                              for an Intel card, which need not be here\n"
    "       tunefleet-native loop FILE             count the DPAS in raw Xe2 machine code\n"
    "       tunefleet-native sources KERNEL BACKEND FOLDER\n"
    "                                              write the default config's full sources\n";

static const struct {
    const char *op;
    request_handler *handle;
    bool compiles;
} handlers[] = {
    {"survey", request_survey, false},
    {"plan", request_plan, false},
    {"measure", request_measure, false},
    {"compile", request_compile, true},
};

static bool handle_for_kernel(struct session *session, request_handler *handle,
                              const json_t *request, json_t *answer, struct fault *fault) {
    struct error error;
    struct manifest *manifest = manifest_open(json_get_string(request, "kernel", ""), &error);
    bool ok = manifest ? handle(session, manifest, request, answer, fault)
                       : fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
    native_manifest_free(manifest);
    return ok;
}

static bool open_session(struct session *session, const json_t *request, json_t *answer,
                         struct fault *fault) {
    if (!session_open(session, request, fault))
        return false;
    if (session->device->compiler_warning)
        json_object_set_new(answer, "warning", json_text(session->device->compiler_warning));
    return true;
}

static bool dispatch(struct session *session, const json_t *request, json_t *answer,
                     struct fault *fault) {
    const char *op = json_get_string(request, "op", "");
    if (text_equal(op, "open"))
        return open_session(session, request, answer, fault);
    if (!session->device || (!session->compiles && !session->queue))
        return fault_set(fault, TRIAL_UNSUPPORTED, "no device is open");
    if (text_equal(op, "selftest") && !session->compiles)
        return request_selftest(session, fault);
    if (text_equal(op, "assumptions") && !session->compiles)
        return request_assumptions(session, answer, fault);
    for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++) {
        if (text_equal(op, handlers[i].op) && handlers[i].compiles == session->compiles)
            return handle_for_kernel(session, handlers[i].handle, request, answer, fault);
    }
    return fault_set(fault, TRIAL_UNSUPPORTED, "a %s process has no operation \"%s\"",
                     session->compiles ? "compile" : "measure", op);
}

static void answer_line(struct session *session, const char *line, size_t length) {
    struct error error;
    struct fault fault = {0};
    json_t *request = json_parse(line, length, &error);
    json_t *answer = json_pack("{s:s}", "status", "ok");
    bool ok = request ? dispatch(session, request, answer, &fault)
                      : fault_set(&fault, TRIAL_UNSUPPORTED, "bad request: %s", error.message);
    session_send(session, ok ? json_incref(answer) : session_failure(&fault));
    json_decref(answer);
    json_decref(request);
    /* A kernel may still be running, and a driver would wait for it while shutting down. */
    if (!ok && fault.fatal)
        _exit(1);
}

static int serve(bool compiles) {
    /* Compilers and kernels print to stdout, which must hold nothing but answers. */
    struct session session = {.answers = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w"),
                              .compiles = compiles};
    if (!session.answers || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return 1;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;)
        answer_line(&session, line, (size_t)length);
    free(line);
    session_close(&session);
    fclose(session.answers);
    return 0;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    struct error error;
    bool ok;
    if (argc == 2 && (text_equal(mode, "measure") || text_equal(mode, "compile")))
        return serve(text_equal(mode, "compile"));
    if ((argc == 3 || argc == 4) && text_equal(mode, "check")) {
        ok = inspect_check(argv[2], argv[3], &error);
    } else if ((argc == 5 || argc == 6) && text_equal(mode, "build")) {
        ok = dry_build(argv[2], argv[3], argv[4], argv[5], &error);
    } else if (argc == 3 && text_equal(mode, "loop")) {
        ok = inner_loop_print(argv[2], &error);
    } else if (argc == 5 && text_equal(mode, "sources")) {
        ok = inspect_write_sources(argv[2], argv[3], argv[4], &error);
    } else {
        bool asked = text_equal(mode, "--help");
        fputs(usage, asked ? stdout : stderr);
        return asked ? 0 : 2;
    }
    if (ok)
        return 0;
    text_scrub(error.message, false);
    fprintf(stderr, "%s\n", error.message);
    return error.kind == ERROR_INPUT ? 2 : 1;
}
