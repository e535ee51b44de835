#include "cli/doctor/card_report.h"

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/paths.h"
#include "common/base/process.h"
#include "engine/manifest.h"

#include <glib.h>
#include <stdlib.h>

enum {
    CAMPAIGN_SECONDS = 1800,
    STOP_SECONDS = 30,
    LOG_BYTES = 4000,
    LOG_FILE_BYTES = 64 << 20,
};

enum need {
    NEEDS_NOTHING,
    NEEDS_INTEL_CARD,
    NEEDS_VLLM,
};

#define GEMM "--kernel=native-fp8-gemm --shape=576x1024"
#define WNA16 "--kernel=native-wna16-gemm --shape=576x1024,zero_points=1"
#define EXPERTS "--moe-shape=E=8,N=256,hidden=512,top_k=2"
#define MOE "--kernel=native-fp8-moe " EXPERTS
#define XMX " --space=XMX=1 --space=SPLIT_K=1"
#define SPLIT " --space=XMX=1 --space=SPLIT_K=4,8"

static const struct campaign {
    const char *name, *flags;
    enum need need;
    const char *on_intel; /* further flags */
} campaigns[] = {
    {"native-fp8-gemm", GEMM, NEEDS_NOTHING, "--space=XMX=0"},
    {"native-fp8-gemm on XMX", GEMM XMX, NEEDS_INTEL_CARD},
    {"native-fp8-gemm on XMX, split", GEMM SPLIT, NEEDS_INTEL_CARD},
    {"native-wna16-gemm", WNA16, NEEDS_NOTHING, "--space=XMX=0"},
    {"native-wna16-gemm on XMX", WNA16 XMX, NEEDS_INTEL_CARD},
    {"native-wna16-gemm on XMX, split", WNA16 SPLIT, NEEDS_INTEL_CARD},
    {"native-fp8-moe", MOE, NEEDS_NOTHING, "--space=XMX=0"},
    {"native-fp8-moe on XMX", MOE XMX, NEEDS_INTEL_CARD},
    {"native-fp8-moe on XMX, split", MOE SPLIT, NEEDS_INTEL_CARD},
    {"vllm-fp8-gemm and its rivals", "--shape=1024x1024 --plugin", NEEDS_VLLM},
    {"vllm-int8-gemm and its rivals", "--kernel=vllm-int8-gemm --shape=1024x1024 --plugin",
     NEEDS_VLLM},
    {"vllm-moe", "--kernel=vllm-moe " EXPERTS, NEEDS_VLLM},
    {"vllm-lora-shrink", "--kernel=vllm-lora-shrink --shape=1024x16", NEEDS_VLLM},
    {"vllm-lora-expand", "--kernel=vllm-lora-expand --shape=1024x16", NEEDS_VLLM},
    {"vllm-mamba-decode", "--kernel=vllm-mamba-decode --shape=8x64x128", NEEDS_VLLM},
};

/* Checks of the doctor that bear out something which we assume of every card. */
static const struct {
    const char *check, *claim;
} checked[] = {
    {"native", "the driver loads and runs what our compile pool builds"},
    {"native-timer", "the card's kernel timestamps are steady, and agree with the host's clock"},
    {"native-baseline", "oneDNN takes our block scales, and gives the right product"},
    {"triton", "Triton's binaries run as the search builds them and as a server does"},
    {"triton-timer", "torch's stopwatch is steady, and agrees with the host's clock"},
    {"triton-baseline", "vLLM's own library op takes our tensors, and gives the right product"},
    {"health", "the card's clock, temperature and other processes can be read"},
    {"xmx"},
    {"xmx-layout"},
    {"xmx-edges"},
    {"xmx-input-codes"},
    {"xmx-weight-codes"},
};

static const json_t *find_check(const json_t *part, const char *name) {
    size_t i;
    const json_t *finding;
    json_array_foreach (json_object_get(part, "checks"), i, finding)
        if (text_equal(json_get_string(finding, "check", NULL), name))
            return finding;
    return NULL;
}

static bool check_passed(const json_t *part, const char *name) {
    return text_equal(json_get_string(find_check(part, name), "status", NULL), "ok");
}

static void add_assumption(json_t *report, const char *name, const char *claim, json_t *held,
                           const char *message) {
    json_array_append_new(json_object_get(report, "assumptions"),
                          json_pack("{s:s, s:s, s:o, s:o}", "name", name, "claim", claim, "held",
                                    held, "message", json_text(message)));
}

static void add_checked(json_t *report, const json_t *card) {
    for (size_t i = 0; i < ARRAY_LENGTH(checked); i++) {
        const json_t *finding = find_check(card, checked[i].check);
        const char *claim = json_get_string(finding, "claim", checked[i].claim);
        const char *status = json_get_string(finding, "status", "absent");
        if (claim)
            add_assumption(report, checked[i].check, claim,
                           text_equal(status, "absent") ? json_null()
                                                        : json_boolean(text_equal(status, "ok")),
                           json_get_string(finding, "message", "not tried"));
    }
}

static json_t *end_of_log(const char *path) {
    struct text log = {0};
    json_t *end = file_read(path, LOG_FILE_BYTES, &log, &(struct error){0}) && log.length
                      ? json_text(log.data + log.length - MIN(log.length, LOG_BYTES))
                      : json_null();
    text_free(&log);
    return end;
}

static GStrv command_for(const struct campaign *campaign, const json_t *card, const char *folder,
                         const struct options *options) {
    bool intel = text_equal(json_get_string(card, "backend", NULL), "xpu");
    g_autofree char *self = paths_self(), *state = xasprintf("%s/state", folder);
    g_autofree char *out = xasprintf("%s/out", folder);
    g_auto(GStrv) flags = g_strsplit(campaign->flags, " ", 0);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, self, "tune", "--json", "--budget=4", "--batch-sizes=1,72",
                            "--state", state, "--out", out, "--devices",
                            json_get_string(card, "uuid", ""), intel ? campaign->on_intel : NULL,
                            NULL);
    g_strv_builder_addv(words, (const char **)flags);
    if (options_text(options, "python"))
        g_strv_builder_add_many(words, "--python", options_text(options, "python"), NULL);
    if (options_text(options, "vllm"))
        g_strv_builder_add_many(words, "--vllm", options_text(options, "vllm"), NULL);
    return g_strv_builder_end(words);
}

/* In a state folder of its own, so that nothing reaches the user's releases. */
static json_t *run_campaign(const struct campaign *campaign, const json_t *card, const char *folder,
                            const struct options *options) {
    static const char *const alone[] = {"TUNEFLEET_DB", "TUNEFLEET_COORDINATOR", "TUNEFLEET_DEVICE",
                                        "TUNEFLEET_CHANNEL", NULL};
    g_auto(GStrv) command = command_for(campaign, card, folder, options);
    g_autofree char *log = xasprintf("%s/log", folder);
    g_autofree char *manifest = xasprintf("%s/out/" MANIFEST_NAME, folder);
    struct process_options piped = {(const char *const *)command, alone, .pipes = true,
                                    .log_path = log, .death_signal = SIGINT};
    struct process process = {0};
    struct error why;
    double start = clock_now();
    int exit_status = -1;
    json_t *status = NULL;
    if (process_start(&process, &piped, &why)) {
        bool ended = false;
        while (!ended && !stop_signals_seen() && clock_now() - start < CAMPAIGN_SECONDS)
            ended = process_wait(&process, 0.1, &exit_status);
        status = ended ? json_loadfd(process.output, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
        process_stop(&process, SIGINT, STOP_SECONDS);
    }
    return json_pack("{s:s, s:s, s:b, s:f, s:o?, s:o?, s:o}", "name", campaign->name, "flags",
                     campaign->flags, "ok", exit_status == 0, "seconds", clock_now() - start,
                     "status", status, "results", json_read_file(manifest, &why), "log",
                     end_of_log(log));
}

static void judge_campaign(json_t *report, const char *name, const json_t *result) {
    const json_t *progress = json_object_get(json_object_get(result, "status"), "progress");
    const json_t *failures = json_object_get(progress, "failures");
    bool faulty = json_object_get(failures, "wrong") || json_object_get(failures, "crash") ||
                  json_object_get(failures, "hang") || json_object_get(failures, "device_lost");
    g_autofree char *listed = json_object_size(failures) ? json_describe(failures) : NULL;
    bool ended_well = json_get_bool(result, "ok");
    add_assumption(report, name, "it tunes, and no trial is wrong, crashes or hangs",
                   result ? json_boolean(ended_well && !faulty) : json_null(),
                   !result      ? "not tried: it needs a working Triton and vLLM"
                   : listed     ? listed
                   : ended_well ? "no trial failed"
                                : "the campaign failed: see its log");
}

bool card_report_extend(json_t *report, const struct options *options, struct error *error) {
    const json_t *card = json_array_get(json_object_get(report, "cards"), 0);
    json_object_update_new(report, json_pack("{s:[], s:[]}", "assumptions", "campaigns"));
    add_checked(report, card);
    bool intel = text_equal(json_get_string(card, "backend", NULL), "xpu");
    bool has_vllm = check_passed(card, "triton") && check_passed(report, "vllm");
    for (const struct campaign *at = campaigns; at < campaigns + ARRAY_LENGTH(campaigns); at++) {
        if (at->need == NEEDS_INTEL_CARD && !intel)
            continue;
        json_t *result = NULL;
        if (at->need != NEEDS_VLLM || has_vllm) {
            g_autofree char *folder = folder_create_temporary("tunefleet-report", error);
            if (!folder)
                return false;
            log_info("tuning %s", at->name);
            result = run_campaign(at, card, folder, options);
            folder_remove(folder);
            json_array_append_new(json_object_get(report, "campaigns"), result);
        }
        if (stop_signals_seen())
            return error_set(error, ERROR_FAILED, "interrupted");
        judge_campaign(report, at->name, result);
    }
    return true;
}
