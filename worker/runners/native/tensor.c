#include "worker/runners/native/tensor.h"

#include "common/base/memory.h"

#include <math.h>
#include <string.h>

enum {
    GUARD_BYTES = 64 << 10,
    PALETTE_BITS = 12,
    FILL_BLOCK = 1 << 20,
};

static double draw(const struct distribution *distribution, struct rng *rng) {
    double first = distribution->first;
    double second = distribution->second;
    switch (distribution->kind) {
    case DISTRIBUTION_NORMAL:
        return first + second * rng_normal(rng);
    case DISTRIBUTION_LOG_UNIFORM:
        return first * pow(second / first, rng_uniform(rng));
    case DISTRIBUTION_INTEGERS:
        return first + floor((second - first + 1) * rng_uniform(rng));
    default:
        return first + (second - first) * rng_uniform(rng);
    }
}

static void fill_bits(void *memory, size_t bytes, struct rng *rng) {
    for (size_t done = 0; done < bytes; done += sizeof(uint64_t)) {
        uint64_t bits = rng_next(rng);
        memcpy((char *)memory + done, &bits, bytes - done < 8 ? bytes - done : 8);
    }
}

/* Narrow types have few values, so picking from a sample of them loses nothing and is far faster
 * than drawing and rounding each element. */
static void fill_from_palette(void *elements, size_t count, size_t size, const void *palette,
                              struct rng *rng) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits = i % 4 ? bits >> PALETTE_BITS : rng_next(rng);
        size_t pick = bits & ((1 << PALETTE_BITS) - 1);
        if (size == 1)
            ((uint8_t *)elements)[i] = ((const uint8_t *)palette)[pick];
        else
            ((uint16_t *)elements)[i] = ((const uint16_t *)palette)[pick];
    }
}

static void fill(struct tensor *tensor, const struct distribution *distribution, struct rng rng) {
    enum format format = tensor->shape.format;
    size_t size = format_size(format);
    size_t count = tensor->shape.bytes / size;
    uint16_t palette[1 << PALETTE_BITS];
    for (size_t i = 0; size < 4 && i < ARRAY_LENGTH(palette); i++)
        format_encode(format, draw(distribution, &rng), palette, i);
    uint64_t base = rng_next(&rng);
#pragma omp parallel for if (count > PARALLEL_ELEMENTS)
    for (size_t first = 0; first < count; first += FILL_BLOCK) {
        struct rng block = {base + first};
        block.state = rng_next(&block);
        size_t length = count - first < FILL_BLOCK ? count - first : FILL_BLOCK;
        void *elements = (char *)tensor->host + first * size;
        if (distribution->kind == DISTRIBUTION_BITS) {
            fill_bits(elements, length * size, &block);
        } else if (size < 4) {
            fill_from_palette(elements, length, size, palette, &block);
        } else {
            for (size_t i = 0; i < length; i++)
                format_encode(format, draw(distribution, &block), elements, i);
        }
    }
}

struct rng tensor_rng(const char *name, uint64_t seed) {
    struct rng rng = {seed};
    for (; *name; name++)
        rng.state = rng_next(&rng) ^ (unsigned char)*name;
    return rng;
}

struct tensor *tensor_new(const char *name, const json_t *declaration, const json_t *scope,
                          uint64_t seed, struct fault *fault) {
    struct tensor_shape shape;
    struct distribution distribution;
    struct error error;
    if (!tensor_shape_of(declaration, scope, NULL, &shape, &error) ||
        !tensor_distribution_of(declaration, scope, shape.format, &distribution, &error)) {
        fault_set(fault, TRIAL_UNSUPPORTED, "tensor %s: %s", name, error.message);
        return NULL;
    }
    struct tensor *tensor = xcalloc(1, sizeof *tensor);
    *tensor = (struct tensor){.name = xstrdup(name),
                              .role = tensor_role_of(declaration),
                              .shape = shape,
                              .host = xcalloc(shape.bytes, 1),
                              .references = 1};
    if (tensor->role != TENSOR_OUTPUT)
        fill(tensor, &distribution, tensor_rng(name, seed));
    if (tensor->role == TENSOR_IN_PLACE)
        tensor->initial = memcpy(xcalloc(shape.bytes, 1), tensor->host, shape.bytes);
    return tensor;
}

void tensor_release(struct tensor *tensor, const struct backend *backend) {
    if (!tensor || --tensor->references > 0)
        return;
    for (size_t i = 0; i < tensor->copy_count; i++)
        backend->buffer_free(tensor->copies[i]);
    backend->buffer_free(tensor->guarded);
    free(tensor->copies);
    free(tensor->expected);
    free(tensor->initial);
    free(tensor->host);
    free(tensor->name);
    free(tensor);
}

/* Checked launches use the first copy, so only that has guard bands. */
static struct backend_buffer *allocate(struct tensor *tensor, struct backend_device *device,
                                       struct fault *fault) {
    size_t bytes = tensor->shape.bytes;
    if (tensor->guarded)
        return device->backend->buffer_new(device, bytes, fault);
    tensor->guarded = device->backend->buffer_new(device, bytes + 2 * GUARD_BYTES, fault);
    return tensor->guarded
               ? device->backend->buffer_view(tensor->guarded, GUARD_BYTES, bytes, fault)
               : NULL;
}

/* Random, so that no value that a kernel might write there goes unnoticed. */
static void make_guard(uint8_t guard[GUARD_BYTES]) {
    fill_bits(guard, GUARD_BYTES, &(struct rng){GUARD_BYTES});
}

bool tensor_upload(struct tensor *tensor, struct backend_queue *queue, size_t copies,
                   struct fault *fault) {
    const struct backend *backend = queue->device->backend;
    size_t bytes = tensor->shape.bytes;
    while (tensor->copy_count < copies) {
        struct backend_buffer *buffer = allocate(tensor, queue->device, fault);
        if (!buffer)
            return false;
        *ARRAY_APPEND(tensor->copies, tensor->copy_count) = buffer;
    }
    uint8_t guard[GUARD_BYTES];
    make_guard(guard);
    bool ok =
        backend->write(queue, tensor->guarded, 0, guard, GUARD_BYTES, fault) &&
        backend->write(queue, tensor->guarded, GUARD_BYTES + bytes, guard, GUARD_BYTES, fault);
    if (tensor_role_is_result(tensor->role))
        return ok && tensor_reset(tensor, queue, FILL_NAN, fault);
    for (size_t i = 0; ok && i < tensor->copy_count; i++)
        ok = backend->write(queue, tensor->copies[i], 0, tensor->host, bytes, fault);
    return ok;
}

/* Writes `right` over that part of the buffer if it differs, and then sets `*damage` to `kind`. */
static bool mend(struct backend_queue *queue, struct backend_buffer *buffer, size_t offset,
                 const void *right, size_t bytes, enum damage kind, enum damage *damage,
                 struct fault *fault) {
    const struct backend *backend = queue->device->backend;
    void *found = xrealloc(NULL, bytes, 1);
    bool ok = backend->read(queue, buffer, offset, found, bytes, fault);
    if (ok && memcmp(found, right, bytes) != 0) {
        *damage = kind;
        ok = backend->write(queue, buffer, offset, right, bytes, fault);
    }
    free(found);
    return ok;
}

bool tensor_audit(struct tensor *tensor, struct backend_queue *queue, size_t copies,
                  enum damage *damage, struct fault *fault) {
    size_t bytes = tensor->shape.bytes;
    bool ok = true;
    *damage = DAMAGE_NONE;
    if (tensor_role_is_result(tensor->role))
        copies = 0;
    for (size_t i = 0; ok && i < copies && i < tensor->copy_count; i++)
        ok = mend(queue, tensor->copies[i], 0, tensor->host, bytes, DAMAGE_VALUES, damage, fault);
    uint8_t guard[GUARD_BYTES];
    make_guard(guard);
    for (size_t side = 0; ok && side < 2; side++)
        ok = mend(queue, tensor->guarded, side * (GUARD_BYTES + bytes), guard, GUARD_BYTES,
                  DAMAGE_GUARDS, damage, fault);
    return ok;
}

void tensor_fill_poison(void *memory, size_t bytes) {
    static const uint8_t nan[] = {0xff, 0x7f};
    size_t done = bytes < sizeof nan ? bytes : sizeof nan;
    memcpy(memory, nan, done);
    for (; done < bytes; done *= 2)
        memcpy((char *)memory + done, memory, bytes - done < done ? bytes - done : done);
}

bool tensor_reset(struct tensor *tensor, struct backend_queue *queue, enum fill before,
                  struct fault *fault) {
    /* In every floating-point format these bytes make a large positive and negative value. */
    enum {
        POSITIVE = 0x7b,
        NEGATIVE = 0xfb
    };
    size_t bytes = tensor->shape.bytes;
    if (tensor->initial)
        memcpy(tensor->host, tensor->initial, bytes);
    else if (before == FILL_TIMED)
        return true;
    else if (before == FILL_NAN)
        tensor_fill_poison(tensor->host, bytes);
    else
        memset(tensor->host, before == FILL_POSITIVE ? POSITIVE : NEGATIVE, bytes);
    return queue->device->backend->write(queue, tensor->copies[0], 0, tensor->host, bytes, fault);
}

bool tensor_download(struct tensor *tensor, struct backend_queue *queue, struct fault *fault) {
    return queue->device->backend->read(queue, tensor->copies[0], 0, tensor->host,
                                        tensor->shape.bytes, fault);
}
