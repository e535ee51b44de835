#include "worker/daemon/worker.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "worker/daemon/host.h"
#include "worker/slot/slot.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* How often deadlines are looked at. */
static const double TICK_SECONDS = 0.025;
/* How long a drained worker waits for its last results to be acknowledged. */
static const double FAREWELL_SECONDS = 30;

struct worker {
    struct worker_settings settings;
    struct device *devices;
    size_t device_count;
    struct cache *cache;
    struct binaries *binaries;
    struct slot_context context;
    struct slot **slots; /* one for each device */
    size_t slot_count;
    struct jobs jobs;
    bool draining;
    double busy_at; /* when a slot last had a task */
    double ticked_at, touched_at;
};

static bool show_life(struct worker *worker, struct error *error) {
    const char *path = worker->settings.alive_file;
    if (!path || clock_now() - worker->touched_at < 1)
        return true;
    worker->touched_at = clock_now();
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    if (file < 0)
        return error_errno(error, ERROR_INPUT, "cannot write --alive-file %s", path);
    futimens(file, NULL);
    close(file);
    return true;
}

static bool preload(struct worker *worker, const char *name, struct error *error) {
    struct kernel *kernel = kernel_open(name, error);
    if (!kernel)
        return error_prefix(error, "--preload");
    for (size_t i = 0; i < worker->slot_count; i++)
        slot_warm(worker->slots[i], runner_kind_named(kernel->runner));
    kernel_free(kernel);
    return true;
}

static bool start(struct worker *worker, struct error *error) {
    struct worker_settings *settings = &worker->settings;
    if (!settings->compile_slots)
        settings->compile_slots = host_compile_slots();
    worker->cache = cache_open(settings->cache_folder, settings->cache_bytes, error);
    if (!worker->cache || !show_life(worker, error) ||
        !devices_discover(settings->devices, &worker->devices, &worker->device_count, error) ||
        !settings->accept_cards(settings->devices, worker->devices, worker->device_count, error))
        return false;
    settings->runner.build_seconds = settings->compile_seconds;
    settings->runner.cache = cache_runner_folder(worker->cache);
    worker->binaries = binaries_new(worker->cache);
    worker->context = (struct slot_context){
        .settings = settings,
        .pool = pool_new(settings, worker->binaries, worker->cache),
        .uplink = uplink_open(settings, worker->devices, worker->device_count, error)};
    if (!worker->context.uplink)
        return false;
    for (size_t i = 0; i < worker->device_count; i++) {
        struct slot *slot = slot_open(&worker->context, &worker->devices[i], error);
        if (!slot)
            return false;
        *ARRAY_APPEND(worker->slots, worker->slot_count) = slot;
    }
    for (size_t i = 0; i < settings->preload_count; i++)
        if (!preload(worker, settings->preload[i], error))
            return false;
    return true;
}

static void finish(struct worker *worker) {
    for (size_t i = 0; i < worker->slot_count; i++)
        slot_kill_runners(worker->slots[i]);
    pool_free(worker->context.pool);
    for (size_t i = 0; i < worker->slot_count; i++)
        slot_close(worker->slots[i]);
    uplink_close(worker->context.uplink);
    binaries_free(worker->binaries);
    cache_close(worker->cache);
    jobs_free(&worker->jobs);
    free(worker->slots);
    free(worker->devices);
}

static void drain(struct worker *worker) {
    if (worker->draining)
        return;
    log_info("draining: finishing the tasks in progress");
    worker->draining = true;
    worker->busy_at = clock_now();
    for (size_t i = 0; i < worker->slot_count; i++)
        slot_drain(worker->slots[i]);
    uplink_report_change(worker->context.uplink);
}

static bool drained(struct worker *worker) {
    for (size_t i = 0; i < worker->slot_count; i++)
        if (slot_has_tasks(worker->slots[i])) {
            worker->busy_at = clock_now();
            return false;
        }
    size_t left = uplink_undelivered(worker->context.uplink);
    if (left && clock_now() - worker->busy_at < FAREWELL_SECONDS)
        return false;
    if (left)
        log_warning("%zu results were not acknowledged; their tasks will be run again", left);
    return true;
}

/* `slot_count` if we have no such card. */
static size_t find_card(const struct worker *worker, const char *uuid) {
    size_t index = 0;
    while (index < worker->slot_count && !text_equal(worker->devices[index].uuid, uuid))
        index++;
    return index;
}

static void take_survey(struct worker *worker, struct message *message) {
    const Wire__Survey *survey = message->envelope->survey;
    size_t card = find_card(worker, survey->card);
    struct error why = {.message = "this worker has no such card"};
    const struct job *job =
        card < worker->slot_count
            ? jobs_accept(&worker->jobs, survey, &worker->settings, worker->cache, &why)
            : NULL;
    if (job && jobs_suit_card(job->kind, &worker->devices[card], &why)) {
        slot_add_survey(worker->slots[card], survey_new(message, job));
        return;
    }
    survey_refuse(survey, why.message, worker->context.uplink);
    message_free(message);
}

static void take_task(struct worker *worker, struct message *message) {
    const Wire__Task *wire = message->envelope->task;
    size_t card = find_card(worker, wire->card);
    bool ours = card < worker->slot_count;
    if (uplink_holds(worker->context.uplink, wire->id) ||
        (ours && slot_holds(worker->slots[card], wire->id))) {
        message_free(message);
        return;
    }
    const struct job *job = jobs_find(&worker->jobs, wire->job);
    struct task *task = task_new(message, job, worker->binaries);
    if (ours && job) {
        slot_add_task(worker->slots[card], task);
        return;
    }
    task_conclude(task,
                  ours ? "this worker has not surveyed the job" : "this worker has no such card");
    uplink_deliver(worker->context.uplink, task);
}

static void take_pulse(struct worker *worker, const Wire__Pulse *pulse) {
    for (size_t i = 0; i < pulse->n_revoked_tasks; i++)
        for (size_t card = 0; card < worker->slot_count; card++)
            slot_revoke(worker->slots[card], pulse->revoked_tasks[i]);
    if (pulse->known)
        jobs_keep(&worker->jobs, pulse);
    if (pulse->drain)
        drain(worker);
}

static bool receive(struct worker *worker, struct error *error) {
    struct message message;
    bool welcome = true;
    while (welcome && uplink_receive(worker->context.uplink, &message)) {
        const Wire__Envelope *envelope = message.envelope;
        if (envelope->body_case == WIRE__ENVELOPE__BODY_SURVEY) {
            take_survey(worker, &message);
        } else if (envelope->body_case == WIRE__ENVELOPE__BODY_TASK) {
            take_task(worker, &message);
        } else {
            if (envelope->body_case == WIRE__ENVELOPE__BODY_PULSE)
                take_pulse(worker, envelope->pulse);
            else
                welcome = error_set(error, ERROR_DENIED, "the coordinator refused this worker: %s",
                                    envelope->refusal->reason);
            message_free(&message);
        }
    }
    return welcome;
}

static void send_heartbeat(struct worker *worker) {
    Wire__CardState *states = xcalloc(worker->slot_count, sizeof *states);
    Wire__Health *health = xcalloc(worker->slot_count, sizeof *health);
    Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
    heartbeat.has_draining = heartbeat.draining = worker->draining;
    for (size_t i = 0; i < worker->slot_count; i++) {
        slot_report(worker->slots[i], &heartbeat, &states[i], &health[i]);
        *ARRAY_APPEND(heartbeat.cards, heartbeat.n_cards) = &states[i];
    }
    uplink_send_heartbeat(worker->context.uplink, &heartbeat);
    for (size_t i = 0; i < worker->slot_count; i++)
        free(health[i].throttle);
    free(heartbeat.tasks);
    free(heartbeat.cards);
    free(health);
    free(states);
}

/* Waits for something to happen, and reads only from the processes that have something to say:
 * this runs between any two measurements. */
static void wait_and_collect(struct worker *worker, double seconds) {
    struct watches watches = {0};
    size_t *ends = xcalloc(worker->slot_count + 1, sizeof *ends);
    pool_watch(worker->context.pool, &watches);
    ends[0] = watches.count;
    for (size_t i = 0; i < worker->slot_count; i++) {
        slot_watch(worker->slots[i], &watches);
        ends[i + 1] = watches.count;
    }
    *ARRAY_APPEND(watches.items, watches.count) = uplink_poll_item(worker->context.uplink);
    zmq_poll(watches.items, (int)watches.count, (long)(seconds * 1000));

    bool tick = clock_now() - worker->ticked_at >= TICK_SECONDS;
    if (tick)
        worker->ticked_at = clock_now();
    for (size_t i = 0; i < worker->slot_count; i++)
        if (tick || watches_fired(&watches, ends[i], ends[i + 1]))
            slot_collect(worker->slots[i]);
    if (tick || watches_fired(&watches, 0, ends[0]))
        pool_collect(worker->context.pool);
    free(ends);
    free(watches.items);
}

static bool serve(struct worker *worker, struct error *error) {
    while (!stop_signals_urgent()) {
        if (!receive(worker, error))
            return false;
        if (stop_signals_seen())
            drain(worker);
        for (size_t i = 0; i < worker->slot_count; i++)
            slot_dispatch(worker->slots[i]);
        pool_dispatch(worker->context.pool);
        /* A card's new state must arrive before the tasks that it returns. */
        if (uplink_heartbeat_due(worker->context.uplink))
            send_heartbeat(worker);
        if (!uplink_advance(worker->context.uplink, error))
            return false;
        if (worker->draining && drained(worker))
            break;
        struct error ignored; /* the probe notices */
        show_life(worker, &ignored);
        wait_and_collect(worker, binaries_tend(worker->binaries) ? 0 : TICK_SECONDS);
    }
    return true;
}

bool worker_run(const struct worker_settings *settings, struct error *error) {
    stop_signals_catch();
    struct worker worker = {.settings = *settings};
    bool served = start(&worker, error) && serve(&worker, error);
    finish(&worker);
    return served;
}
