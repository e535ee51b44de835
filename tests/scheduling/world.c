#include "tests/scheduling/world.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double WIRE_SECONDS = 0.0005;

void world_require(const struct world *world, bool holds, const char *invariant) {
    if (holds)
        return;
    fprintf(stderr, "seed %" PRIu64 ", at %.3f s: broken: %s\n", world->seed, world->now,
            invariant);
    abort();
}

struct world *world_new(uint64_t seed) {
    struct world *world = xcalloc(1, sizeof *world);
    *world = (struct world){.seed = seed, .rng = {seed}, .now = 1};
    world->wrong = world->wrong_when_large = world->crashing = world->poisonous = -1;
    world->slow_to_compile = world->uncompilable = world->racing = world->absurd = -1;
    world->commit_seconds = 0.003;
    world->trial_seconds = 0.02;
    world->compile_seconds = 0.3;
    return world;
}

void world_free(struct world *world) {
    core_free(world->core);
    archive_free(world);
    for (size_t i = 0; i < world->host_count; i++) {
        host_kill(world, &world->hosts[i], 0);
        free(world->hosts[i].slot_free_at);
        free(world->hosts[i].works);
    }
    for (size_t i = 0; i < world->packet_count; i++)
        free(world->packets[i].bytes);
    free(world->packets);
    free(world->hosts);
    free(world);
}

bool world_chance(struct world *world, double chance) {
    return rng_uniform(&world->rng) < chance;
}

void world_send(struct world *world, size_t host, bool inbound, Wire__Envelope *envelope) {
    envelope->version = PROTOCOL_VERSION;
    if (world->now < world->hosts[host].cut_to || world_chance(world, world->weather.drop))
        return;
    double sent_at = inbound ? world->now : world->busy_to;
    do {
        struct packet packet = {sent_at + WIRE_SECONDS, host, world->hosts[host].connection,
                                inbound};
        /* From a few milliseconds to twice a lease. */
        if (world_chance(world, world->weather.delay))
            packet.at += 2 * SIM_LEASE_SECONDS * pow(rng_uniform(&world->rng), 4);
        packet.bytes = xcalloc(wire__envelope__get_packed_size(envelope), 1);
        packet.length = wire__envelope__pack(envelope, packet.bytes);
        *ARRAY_APPEND(world->packets, world->packet_count) = packet;
    } while (world_chance(world, world->weather.repeat));
}

void world_kill_coordinator(struct world *world, double seconds) {
    core_free(world->core);
    world->core = NULL;
    world->busy_to = world->now + seconds;
    for (size_t i = 0; i < world->host_count; i++)
        world->hosts[i].connection++;
}

static double arrival(const struct world *world, const struct packet *packet) {
    return fmax(packet->at,
                packet->inbound ? world->busy_to : world->hosts[packet->host].frozen_to);
}

static void deliver(struct world *world, struct packet packet, struct actions *actions) {
    struct message message = {0};
    struct error error;
    REQUIRE(world, message_decode(&message, packet.bytes, packet.length, &error));
    free(packet.bytes);
    if (!packet.inbound && packet.connection == world->hosts[packet.host].connection) {
        host_receive(world, packet.host, &message);
        return;
    }
    const unsigned address[] = {(unsigned)packet.host, packet.connection};
    message.peer.length = sizeof address;
    memcpy(message.peer.id, address, sizeof address);
    if (packet.inbound)
        core_step(world->core, &(struct event){EVENT_MESSAGE, world->now, .message = &message},
                  actions);
    message_free(&message);
}

static void deliver_all(struct world *world, struct actions *actions) {
    for (size_t i = 0; i < world->packet_count;) {
        struct packet packet = world->packets[i];
        if (arrival(world, &packet) > world->now) {
            i++;
            continue;
        }
        memmove(&world->packets[i], &world->packets[i + 1],
                (--world->packet_count - i) * sizeof packet);
        deliver(world, packet, actions);
    }
}

static void carry_out(struct world *world, const struct action *action, struct actions *next) {
    if (action->kind == ACTION_LOAD || action->kind == ACTION_BIND)
        archive_answer(world, action, next);
    if (action->kind != ACTION_SEND)
        return;
    unsigned address[2];
    memcpy(address, action->send.peer.id, sizeof address);
    if (action->send.peer.length > 0 && address[1] == world->hosts[address[0]].connection)
        world_send(world, address[0], false, action->send.envelope);
}

/* The coordinator may die before a commit, or between it and the messages that follow it. */
static void flush(struct world *world, struct actions *pending) {
    while (pending->count > 0) {
        struct actions actions = *pending;
        *pending = (struct actions){0};
        world->busy_to = world->now + world->commit_seconds;
        bool dies = world_chance(world, world->weather.crash);
        unsigned statuses = !dies || world_chance(world, 0.5) ? archive_commit(world, &actions) : 0;
        unsigned failures = statuses & ~(1U << TRIAL_OK);
        dies |= failures && world_chance(world, world->weather.crash_after_failure);
        world->deaths_after_wrong += dies && (failures & 1U << TRIAL_WRONG);
        world->deaths_after_failure += dies && (failures & ~(1U << TRIAL_WRONG));
        for (size_t i = 0; !dies && i < actions.count; i++)
            carry_out(world, &actions.items[i], pending);
        actions_clear(&actions);
        if (dies)
            world_kill_coordinator(world, 3 * rng_uniform(&world->rng));
    }
}

static void take_turn(struct world *world) {
    bool awake = world->now >= world->busy_to;
    if (awake && !world->core) {
        archive_reset(world);
        world->core = core_new(&(struct core_settings){world->task_count + 1, SIM_LEASE_SECONDS});
        world->roster_at = 0;
        world->starts++;
    }
    struct actions actions = {0};
    deliver_all(world, &actions);
    if (awake && world->now >= world->roster_at) {
        flush(world, &actions);
        if (world->core)
            archive_send_roster(world, &actions);
        flush(world, &actions);
        world->roster_at = world->now + 1;
    }
    if (awake && world->core && world->now >= core_next_tick(world->core)) {
        core_step(world->core, &(struct event){EVENT_TICK, world->now}, &actions);
        world->busy_to = world->now + WIRE_SECONDS;
    }
    flush(world, &actions);
}

static bool all_ended(const struct world *world) {
    for (size_t i = 0; i < world->campaign_count; i++)
        if (text_is_choice(world->campaigns[i].state, "running|paused"))
            return false;
    return true;
}

bool world_run(struct world *world, double until) {
    while (world->now < until && !all_ended(world)) {
        take_turn(world);
        double next = world->core ? fmin(core_next_tick(world->core), world->roster_at) : 0;
        next = fmin(fmax(next, world->busy_to), until);
        for (size_t i = 0; i < world->host_count; i++)
            next = fmin(next, host_advance(world, i));
        for (size_t i = 0; i < world->packet_count; i++)
            next = fmin(next, arrival(world, &world->packets[i]));
        world->now = fmax(world->now, next);
    }
    return all_ended(world);
}
