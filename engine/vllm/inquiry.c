#include "engine/vllm/inquiry.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "engine/vllm/built_model.h"

#include <glib.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

/* For the first answer, and for each further one. */
static const double PATIENCE_SECONDS = 600;

static json_t *flags_of(const struct inquiry *inquiry, const struct question *question) {
    json_t *flags =
        json_pack("[s o s* s*]", "--tensor-parallel-size", json_sprintf("%" PRId64, question->tp),
                  question->ep ? "--enable-expert-parallel" : NULL,
                  inquiry->trust_remote_code ? "--trust-remote-code" : NULL);
    if (inquiry->dtype)
        json_array_append_new(flags, json_sprintf("--dtype=%s", inquiry->dtype));
    for (const char *const *word = inquiry->serve_flags; *word; word++)
        json_array_append_new(flags, json_text(*word));
    return flags;
}

static bool write_request(const struct inquiry *inquiry, const struct question *questions,
                          size_t count, const char *folder) {
    json_t *list = json_array();
    for (const struct question *each = questions; each < questions + count; each++)
        json_array_append_new(list, json_pack("{so so so}", "config", json_text(each->source->text),
                                              "folder", json_text(each->source->folder), "flags",
                                              flags_of(inquiry, each)));
    json_t *request = json_pack("{so ss? so}", "package", json_text(inquiry->vllm->package),
                                "platform", inquiry->platform, "questions", list);
    g_autofree char *path = g_build_filename(folder, "request.json", NULL);
    bool ok = json_dump_file(request, path, JSON_COMPACT) == 0;
    json_decref(request);
    return ok;
}

static bool has_file(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return file_exists(path);
}

static void wait_for_answers(struct process *child, const char *folder) {
    double deadline = clock_now() + PATIENCE_SECONDS;
    bool announced = false;
    size_t answered = 0;
    while (!process_wait(child, 0.1, NULL) && clock_now() < deadline && !stop_signals_seen()) {
        if (!announced && (announced = has_file(folder, "asking")))
            log_info("Asking vLLM for the model's layers; the answer is kept for next time.");
        g_autofree char *next = xasprintf("%zu.json", answered);
        if (has_file(folder, next)) {
            answered++;
            deadline = clock_now() + PATIENCE_SECONDS;
        }
    }
    process_stop(child, SIGKILL, 1);
}

static void read_answer(struct question *question, const char *folder, size_t number) {
    g_autofree char *own = xasprintf("%s/%zu.json", folder, number);
    g_autofree char *rest = xasprintf("%s/rest.json", folder);
    json_t *answer = json_load_file(file_exists(own) ? own : rest, 0, NULL);
    const char *failure = answer ? json_get_string(answer, "failure", NULL)
                                 : "its process died, or gave no answer in ten minutes";
    struct error error;
    if (!failure && !(question->model = built_model_read(answer, question->source->name, &error)))
        failure = error.message;
    question->failure = g_strdup(failure);
    question->draft_failure = g_strdup(json_get_string(answer, "draft_failure", NULL));
    question->stand_in = json_get_bool(answer, "stand_in");
    question->token_budget = json_get_int(answer, "token_budget", 0);
    /* The user's own serve flags may have said otherwise. */
    question->tp = json_get_int(answer, "tp", question->tp);
    question->ep |= json_get_bool(answer, "ep");
    json_decref(answer);
}

bool inquiry_run(const struct inquiry *inquiry, struct question *questions, size_t count,
                 struct error *error) {
    g_autofree char *folder = folder_create_temporary("tunefleet", error);
    if (!folder)
        return false;
    g_autofree char *home = paths_data("inspector"), *log = xasprintf("%s/log", folder);
    g_autofree char *script = g_build_filename(home, "main.py", NULL);
    const char *argv[] = {inquiry->vllm->python, script, folder, NULL};
    struct process child = {0};
    struct error ignored;
    if (inquiry->vllm->python && write_request(inquiry, questions, count, folder) &&
        process_start(&child, &(struct process_options){.argv = argv, .log_path = log}, &ignored))
        wait_for_answers(&child, folder);
    for (size_t i = 0; has_file(folder, "able") && i < count; i++)
        read_answer(&questions[i], folder, i);
    g_autofree char *said = NULL;
    if (g_file_get_contents(log, &said, NULL, NULL) && *said)
        log_debug("vLLM said: %s", said);
    folder_remove(folder);
    return !stop_signals_seen() || error_set(error, ERROR_FAILED, "interrupted");
}

void question_free(struct question *question) {
    model_close(question->model);
    free(question->failure);
    free(question->draft_failure);
}
