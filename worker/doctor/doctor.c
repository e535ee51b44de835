#include "worker/doctor/doctor.h"

#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/sysfs.h"
#include "worker/child/secrets.h"
#include "worker/daemon/host.h"
#include "worker/device/describe.h"
#include "worker/doctor/drivers.h"
#include "worker/doctor/examination.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char *const reported_prefixes[] = {
    "ZE_",   "ZES_", "ZEL_",  "NEO",   "IGC_",    "ONEAPI_",    "SYCL_", "UR_",  "OCL_",
    "POCL_", "HIP_", "ROCR_", "CUDA_", "TRITON_", "TUNEFLEET_", "CC=",   "CXX=", "LD_",
};

static json_t *reported_variables(void) {
    json_t *variables = json_object();
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        for (size_t i = 0; equals && i < ARRAY_LENGTH(reported_prefixes); i++)
            if (text_starts_with(*variable, reported_prefixes[i]))
                json_object_setn_new(
                    variables, *variable, (size_t)(equals - *variable),
                    json_text(secrets_in_variable(*variable) ? "(withheld)" : equals + 1));
    }
    return variables;
}

static json_t *distribution(void) {
    static const char key[] = "PRETTY_NAME=\"";
    char *release = sysfs_read("/etc/os-release"), *name = release ? strstr(release, key) : NULL;
    if (name) {
        name += strlen(key);
        name[strcspn(name, "\"")] = '\0';
    }
    json_t *text = json_text(name);
    free(release);
    return text;
}

json_t *doctor_describe_host(void) {
    struct utsname system = {0};
    uname(&system);
    return json_pack("{s:o, s:o, s:o, s:i, s:b, s:o}", "system", distribution(), "kernel",
                     json_text(system.release), "machine", json_text(system.machine),
                     "compile_slots", (int)host_compile_slots(), "root", geteuid() == 0,
                     "variables", reported_variables());
}

struct card_thread {
    struct examination examination;
    pthread_t thread;
    bool started;
};

static void *examine(void *examination) {
    examination_run(examination);
    return NULL;
}

static json_t *examine_cards(const struct runner_settings *settings, struct tools tools,
                             const struct device *devices, size_t count) {
    struct card_thread *threads = xcalloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++)
        threads[i].examination = (struct examination){settings, tools, &devices[i],
                                                      health_open(&devices[i]), json_array()};
    for (size_t i = 0; i < count; i++)
        threads[i].started =
            pthread_create(&threads[i].thread, NULL, examine, &threads[i].examination) == 0;
    json_t *cards = json_array();
    for (size_t i = 0; i < count; i++) {
        if (threads[i].started)
            pthread_join(threads[i].thread, NULL);
        else
            examination_run(&threads[i].examination);
        json_t *card = device_describe(&devices[i]);
        json_object_set_new(card, "checks", threads[i].examination.findings);
        json_array_append_new(cards, card);
        health_close(threads[i].examination.monitor);
    }
    free(threads);
    return cards;
}

json_t *doctor_examine(const struct runner_settings *settings, const struct device *devices,
                       size_t count, json_t *findings, struct error *error) {
    char *folder = folder_create_temporary("tunefleet-doctor", error);
    if (!folder)
        return NULL;
    bool has_gpu = false;
    const struct device *xpu = NULL;
    for (size_t i = 0; i < count; i++) {
        has_gpu |= !text_equal(devices[i].backend, "cpu");
        xpu = !xpu && text_equal(devices[i].backend, "xpu") ? &devices[i] : xpu;
    }
    drivers_check("", has_gpu, findings);
    struct runner_settings afresh = *settings;
    afresh.cache = folder;
    json_t *cards = examine_cards(&afresh, tools_check(&afresh, xpu, findings), devices, count);
    folder_remove(folder);
    free(folder);
    return cards;
}
