/* Follows an Xe2 command stream as far as the driver's waits and timestamps need. */
#include "tests/intel/xe/xe.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_QUEUES = 256,
    MOST_NESTING = 8,
    REGISTER_WINDOW = 4096,
};

enum client {
    CLIENT_STREAM = 0,
    CLIENT_BLITTER = 2,
    CLIENT_PIPELINE = 3,
};

enum opcode {
    BATCH_END = 0x0a,
    FIRST_WITH_LENGTH = 0x10,
    SEMAPHORE_WAIT = 0x1c,
    STORE_DATA = 0x20,
    LOAD_REGISTERS = 0x22,
    STORE_REGISTER = 0x24,
    FLUSH = 0x26,
    LOAD_REGISTER_FROM_MEMORY = 0x29,
    COPY_REGISTER = 0x2a,
    BATCH_START = 0x31,
    BLIT_COPY = 0x5a,
    BLIT_FILL = 0x5b,
    COMPUTE_WALKER = 0x7208,
    PIPE_CONTROL = 0x7a00,
};

enum signal {
    SIGNAL_NONE,
    SIGNAL_VALUE,
    SIGNAL_TIME = 3,
};

typedef const volatile uint32_t *command;

struct batch {
    uint64_t start, fence, value;
};

static struct queue {
    uint32_t space;
    int bus;
    int batches[2]; /* a pipe */
    uint32_t registers[REGISTER_WINDOW / 4];
} queues[MOST_QUEUES];
static atomic_uint last_queue, launches;
static atomic_bool reset;

uint64_t engine_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t engine_ticks(void) {
    return engine_nanoseconds() * (XE_TICKS_A_SECOND / 100000) / 10000;
}

bool engine_was_reset(void) {
    return reset;
}

static uint32_t bits(uint32_t word, int lowest, int count) {
    return word >> lowest & ((1U << count) - 1);
}

static uint64_t wide(command words) {
    return (uint64_t)words[1] << 32 | words[0];
}

/* The low bits of an address hold flags. */
static volatile uint32_t *word_at(const struct queue *queue, command address) {
    return memory_at(queue->space, wide(address) & ~UINT64_C(3));
}

static uint32_t *register_at(struct queue *queue, uint32_t offset) {
    offset %= REGISTER_WINDOW;
    uint32_t *found = &queue->registers[offset / 4];
    bool is_timer = (offset & ~4U) == 0x358 || (offset & ~4U) == 0x3a8;
    if (is_timer)
        *found = (uint32_t)(engine_ticks() >> (offset & 4 ? 32 : 0));
    return found;
}

static void send(const struct queue *queue, enum signal signal, uint64_t address, uint64_t value) {
    if (signal != SIGNAL_NONE)
        *(volatile uint64_t *)memory_at(queue->space, address & ~UINT64_C(7)) =
            signal == SIGNAL_TIME ? engine_ticks() : value;
}

static void await(struct queue *queue, command words) {
    const volatile uint32_t *watched =
        bits(words[0], 16, 1) ? register_at(queue, words[2]) : word_at(queue, words + 2);
    for (unsigned polls = 0;; polls++) {
        uint32_t seen = *watched, wanted = words[1];
        const bool holds[8] = {seen > wanted,  seen >= wanted, seen < wanted,
                               seen <= wanted, seen == wanted, seen != wanted};
        if (holds[bits(words[0], 12, 3)])
            return;
        usleep(polls < 200 ? 20 : 1000);
    }
}

static void launch(const struct queue *queue, command words) {
    FILE *log = getenv("XE_LAUNCHES") ? fopen(getenv("XE_LAUNCHES"), "ae") : NULL;
    if (log) {
        fprintf(log, "%d %u %u\n", queue->bus, words[7], bits(words[24], 0, 10));
        fclose(log);
    }
    const char *hang = getenv("XE_HANG");
    if (++launches == (hang ? strtoul(hang, NULL, 10) : 0)) {
        reset = getenv("XE_RESET") != NULL;
        pthread_exit(NULL);
    }
    uint64_t start = engine_ticks();
    uint64_t end = start + (uint64_t)XE_TICKS_A_SECOND * XE_LAUNCH_MICROSECONDS / 1000000;
    while (engine_ticks() < end) {
    }
    enum signal signal = bits(words[27], 0, 2);
    uint64_t address = wide(words + 28);
    if (signal != SIGNAL_TIME) {
        send(queue, signal, address, wide(words + 30));
        return;
    }
    /* The context's start, the card's start and end, and last what the host polls. */
    send(queue, SIGNAL_VALUE, address, start);
    send(queue, SIGNAL_VALUE, address + 8, start);
    send(queue, SIGNAL_VALUE, address + 24, end);
    send(queue, SIGNAL_VALUE, address + 16, end);
}

static void blit(const struct queue *queue, command words) {
    enum opcode opcode = bits(words[0], 22, 7);
    uint64_t rows = bits(words[0], 17, 2) ? bits(words[2], 0, 18) + 1 : 1;
    size_t bytes = bits(words[1], 0, 24) + 1;
    for (uint64_t row = 0; row < rows && (opcode == BLIT_COPY || opcode == BLIT_FILL); row++) {
        uint64_t offset = row * (bits(words[3], 0, 18) + 1);
        if (opcode == BLIT_FILL)
            memset(memory_at(queue->space, wide(words + 4) + offset), (int)(words[6] >> 24), bytes);
        else
            memmove(memory_at(queue->space, wide(words + 7) + row * (bits(words[4], 0, 18) + 1)),
                    memory_at(queue->space, wide(words + 5) + offset), bytes);
    }
}

static void steer(struct queue *queue, command words, uint32_t length) {
    switch ((enum opcode)bits(words[0], 23, 6)) {
    case SEMAPHORE_WAIT:
        await(queue, words);
        break;
    case STORE_DATA:
        if (bits(words[0], 21, 1))
            word_at(queue, words + 1)[1] = words[4];
        *word_at(queue, words + 1) = words[3];
        break;
    case LOAD_REGISTERS:
        for (command pair = words + 1; pair < words + length; pair += 2)
            *register_at(queue, pair[0]) = pair[1];
        break;
    case STORE_REGISTER:
        *word_at(queue, words + 2) = *register_at(queue, words[1]);
        break;
    case LOAD_REGISTER_FROM_MEMORY:
        *register_at(queue, words[1]) = *word_at(queue, words + 2);
        break;
    case COPY_REGISTER:
        *register_at(queue, words[2]) = *register_at(queue, words[1]);
        break;
    case FLUSH:
        send(queue, bits(words[0], 14, 2), wide(words + 1), wide(words + 3));
        break;
    default:
        break;
    }
}

/* In words. */
static uint32_t length_of(uint32_t head) {
    uint32_t opcode = bits(head, 23, 6);
    if (head >> 29 == CLIENT_STREAM ? opcode < FIRST_WITH_LENGTH
                                    : head >> 29 == CLIENT_PIPELINE && bits(head, 27, 2) == 1)
        return 1;
    return 2 + bits(head, 0, head >> 29 == CLIENT_STREAM && opcode == FLUSH ? 6 : 8);
}

static void execute(struct queue *queue, uint64_t next) {
    uint64_t returns[MOST_NESTING];
    size_t depth = 0;
    for (;;) {
        command words = memory_at(queue->space, next);
        uint32_t head = words[0], opcode = bits(head, 23, 6);
        next += 4 * length_of(head);
        if (head >> 29 == CLIENT_BLITTER) {
            blit(queue, words);
        } else if (head >> 16 == PIPE_CONTROL) {
            send(queue, bits(words[1], 14, 2), wide(words + 2), wide(words + 4));
        } else if ((head >> 16 & ~3U) == COMPUTE_WALKER) {
            launch(queue, words);
        } else if (head >> 29 != CLIENT_STREAM) {
            continue;
        } else if (opcode == BATCH_START) {
            if (bits(head, 22, 1))
                returns[depth++ % MOST_NESTING] = next;
            next = wide(words + 1) & ~UINT64_C(3);
        } else if (opcode != BATCH_END) {
            steer(queue, words, length_of(head));
        } else if (depth) {
            next = returns[--depth % MOST_NESTING];
        } else {
            return;
        }
    }
}

static void *serve(void *argument) {
    struct queue *queue = argument;
    for (struct batch batch; read(queue->batches[0], &batch, sizeof batch) == sizeof batch;) {
        execute(queue, batch.start);
        send(queue, batch.fence ? SIGNAL_VALUE : SIGNAL_NONE, batch.fence, batch.value);
    }
    return NULL;
}

uint32_t engine_new(uint32_t space, int bus) {
    uint32_t id = ++last_queue;
    pthread_t thread;
    if (id >= MOST_QUEUES)
        abort();
    queues[id] = (struct queue){.space = space, .bus = bus};
    if (pipe(queues[id].batches) != 0 || pthread_create(&thread, NULL, serve, &queues[id]) != 0)
        abort();
    pthread_detach(thread);
    return id;
}

void engine_submit(uint32_t queue, uint64_t batch, uint64_t fence, uint64_t value) {
    struct batch submitted = {batch, fence, value};
    if (write(queues[queue].batches[1], &submitted, sizeof submitted) != sizeof submitted)
        abort();
}
