#include "worker/runners/native/cell.h"

#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "worker/runners/native/operations/operation.h"

#include <assert.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_RESIDENT_CELLS = 256,
    /* Several runners share a host, and each may keep this fraction of its memory. */
    HOST_SHARE = 8,
};

struct footprint {
    uint64_t weights; /* one copy */
    uint64_t device;  /* the rest */
    uint64_t host;
};

struct tensor *cell_tensor(const struct cell *cell, const char *name) {
    for (size_t i = 0; i < cell->tensor_count; i++) {
        if (text_equal(cell->tensors[i]->name, name))
            return cell->tensors[i];
    }
    return NULL;
}

size_t cell_size(const struct cell *cell, const char *field) {
    int64_t value = json_get_int(cell->scope, field, -1);
    assert(value >= 0);
    return (size_t)value;
}

static uint64_t host_memory(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void cell_free(struct cell *cell, const struct backend *backend) {
    for (size_t i = 0; i < cell->tensor_count; i++)
        tensor_release(cell->tensors[i], backend);
    json_decref(cell->scope);
    free(cell);
}

static void drop_from(struct cells *cells, struct cell **link) {
    while (*link) {
        struct cell *cell = *link;
        *link = cell->next;
        cell_free(cell, cells->queue->device->backend);
    }
}

void cells_clear(struct cells *cells) {
    drop_from(cells, &cells->first);
}

static bool family_precedes(const struct cells *cells, const struct cell *cell) {
    const struct cell *other = cells->first;
    while (!text_equal(other->family, cell->family))
        other = other->next;
    return other != cell;
}

/* Keeps the first cell, and as many others as fit beside it. */
static void evict(struct cells *cells) {
    uint64_t limit = cells->queue->device->memory_bytes / 2;
    if (limit > host_memory() / HOST_SHARE)
        limit = host_memory() / HOST_SHARE;
    uint64_t used = 0;
    struct cell **link = &cells->first;
    for (size_t count = 0; *link && count < MAX_RESIDENT_CELLS; count++) {
        used += (*link)->bytes + (family_precedes(cells, *link) ? 0 : (*link)->weight_bytes);
        if (count > 0 && used > limit)
            break;
        link = &(*link)->next;
    }
    drop_from(cells, link);
}

static bool measure_footprint(const struct manifest *manifest, const json_t *scope,
                              struct footprint *footprint, struct fault *fault) {
    const char *name;
    json_t *declaration;
    json_object_foreach (manifest->tensors, name, declaration) {
        enum tensor_role role = tensor_role_of(declaration);
        struct tensor_shape shape;
        struct error error;
        if (role == TENSOR_SCRATCH)
            continue;
        if (!tensor_shape_of(declaration, scope, NULL, &shape, &error))
            return fault_set(fault, TRIAL_UNSUPPORTED, "tensor %s: %s", name, error.message);
        *(role == TENSOR_WEIGHT ? &footprint->weights : &footprint->device) += shape.bytes;
        if (role != TENSOR_WEIGHT)
            footprint->host += shape.bytes + shape.rows * shape.columns * sizeof(float);
    }
    return true;
}

static struct tensor *find_shared(const struct cell *cell, const char *name,
                                  const json_t *declaration) {
    struct tensor_shape shape;
    struct error error;
    if (tensor_role_of(declaration) != TENSOR_WEIGHT ||
        !tensor_shape_of(declaration, cell->scope, NULL, &shape, &error))
        return NULL;
    for (const struct cell *other = cell->next; other; other = other->next) {
        struct tensor *tensor = cell_tensor(other, name);
        if (text_equal(other->family, cell->family) && tensor->shape.bytes == shape.bytes &&
            tensor->shape.columns == shape.columns) {
            tensor->references++;
            return tensor;
        }
    }
    return NULL;
}

static bool add_tensors(struct cell *cell, const struct manifest *manifest, uint64_t seed,
                        struct fault *fault) {
    const char *name;
    json_t *declaration;
    json_object_foreach (manifest->tensors, name, declaration) {
        if (tensor_role_of(declaration) == TENSOR_SCRATCH)
            continue;
        struct tensor *tensor = find_shared(cell, name, declaration);
        if (!tensor && !(tensor = tensor_new(name, declaration, cell->scope, seed, fault)))
            return false;
        cell->tensors[cell->tensor_count++] = tensor;
    }
    if (cell->operation && cell->operation->fill)
        cell->operation->fill(cell, seed);
    return true;
}

/* The cell is already the first of the list. */
static bool set_up(struct cells *cells, const struct manifest *manifest, uint64_t seed,
                   struct fault *fault) {
    struct cell *cell = cells->first;
    const struct backend_device *device = cells->queue->device;
    struct footprint footprint = {0};
    if (!measure_footprint(manifest, cell->scope, &footprint, fault))
        return false;
    if (footprint.weights + footprint.device > device->memory_bytes ||
        footprint.weights + footprint.host > host_memory() / 2)
        return fault_set(fault, TRIAL_OUT_OF_MEMORY,
                         "the cell needs %.1f GB on the device and %.1f GB on the host",
                         (double)(footprint.weights + footprint.device) / 1e9,
                         (double)(footprint.weights + footprint.host) / 1e9);
    size_t copies = cell->turns = policy_copies(&cells->policy, device, footprint.weights);
    cell->bytes = footprint.device + footprint.host;
    cell->weight_bytes = footprint.weights * (copies + 1);
    if (!add_tensors(cell, manifest, seed, fault))
        return false;
    evict(cells);
    for (size_t i = 0; i < cell->tensor_count; i++) {
        struct tensor *tensor = cell->tensors[i];
        if (tensor->copy_count == 0 &&
            !tensor_upload(tensor, cells->queue, tensor->role == TENSOR_WEIGHT ? copies : 1, fault))
            return false;
    }
    return true;
}

static struct cell *take_resident(struct cells *cells, const char *family, int64_t batch) {
    for (struct cell **link = &cells->first; *link; link = &(*link)->next) {
        struct cell *cell = *link;
        if (cell->batch == batch && text_equal(cell->family, family)) {
            *link = cell->next;
            cell->next = cells->first;
            return cells->first = cell;
        }
    }
    return NULL;
}

struct cell *cells_get(struct cells *cells, const struct manifest *manifest, const json_t *problem,
                       int64_t batch, uint64_t seed, struct fault *fault) {
    char family[HASH_TEXT_SIZE];
    json_t *identity = json_pack("[s, O?, I]", manifest->kernel->hash, problem, (json_int_t)seed);
    hash_json(identity, family);
    json_decref(identity);
    if (take_resident(cells, family, batch))
        return cells->first;

    struct error error;
    json_t *scope = manifest_scope(manifest, problem, batch, &error);
    if (!scope) {
        fault_set(fault, TRIAL_UNSUPPORTED, "%s", error.message);
        return NULL;
    }
    struct cell *cell = xcalloc(1, sizeof *cell);
    *cell = (struct cell){
        .batch = batch, .scope = scope, .operation = manifest->operation, .next = cells->first};
    memcpy(cell->family, family, sizeof family);
    cells->first = cell;
    if (set_up(cells, manifest, seed, fault))
        return cell;
    if (fault->fatal)
        return NULL;
    bool had_company = cell->next != NULL;
    cells_clear(cells);
    return had_company && fault->status == TRIAL_OUT_OF_MEMORY
               ? cells_get(cells, manifest, problem, batch, seed, fault)
               : NULL;
}

bool cell_audit(struct cell *cell, struct backend_queue *queue, size_t copies,
                struct cell_damage *damage, struct fault *fault) {
    for (size_t i = 0; i < cell->tensor_count; i++) {
        struct tensor *tensor = cell->tensors[i];
        enum damage found;
        if (!tensor_audit(tensor, queue, copies, &found, fault))
            return false;
        if (found == DAMAGE_VALUES)
            damage->changed_input = tensor->name;
        else if (found == DAMAGE_GUARDS && tensor_role_is_result(tensor->role))
            damage->overran_output = true;
        else if (found == DAMAGE_GUARDS)
            damage->overran_input = tensor->name;
    }
    return true;
}

bool cell_reset(struct cell *cell, struct backend_queue *queue, enum fill before,
                struct fault *fault) {
    cell->turn = 0;
    for (size_t i = 0; i < cell->tensor_count; i++) {
        if (tensor_role_is_result(cell->tensors[i]->role) &&
            !tensor_reset(cell->tensors[i], queue, before, fault))
            return false;
    }
    return true;
}

bool cell_download(struct cell *cell, struct backend_queue *queue, struct fault *fault) {
    for (size_t i = 0; i < cell->tensor_count; i++) {
        if (tensor_role_is_result(cell->tensors[i]->role) &&
            !tensor_download(cell->tensors[i], queue, fault))
            return false;
    }
    return true;
}

void cell_compare(struct cell *cell, struct comparison *comparison) {
    assert(cell->has_reference);
    if (cell->operation && cell->operation->compare) {
        cell->operation->compare(cell, comparison);
        return;
    }
    for (size_t i = 0; i < cell->tensor_count; i++) {
        if (tensor_role_is_result(cell->tensors[i]->role))
            compare_tensor(cell->tensors[i], cell->tensors[i]->expected, NULL, comparison);
    }
}
