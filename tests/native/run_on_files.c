/* run_on_files FOLDER BACKEND UUID KERNEL CASE...: runs the default config on given tensors.
 *
 * A case is a folder with cell.json, {"problem", "batch", "shapes": {tensor: [rows, columns]}}, and
 * the bytes of each of those tensors in a file of its name. It gets the files `kernel` and
 * `reference`: both versions of the output c, in float32. */
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "tests/native/rig.h"
#include "worker/runners/native/operations/operation.h"

#include <string.h>
#include <unistd.h>

static bool replace(struct tensor *tensor, const json_t *shape, struct error *error) {
    if (json_integer_value(json_array_get(shape, 0)) != (json_int_t)tensor->shape.rows ||
        json_integer_value(json_array_get(shape, 1)) != (json_int_t)tensor->shape.columns)
        return error_set(error, ERROR_INPUT, "the runner expects %s to be %zu x %zu", tensor->name,
                         tensor->shape.rows, tensor->shape.columns);
    struct text content = {0};
    bool ok = file_read(tensor->name, tensor->shape.bytes, &content, error);
    if (ok)
        memcpy(tensor->host, content.data, content.length);
    text_free(&content);
    return ok;
}

static bool write_output(const struct tensor *c, struct error *error) {
    size_t count = c->shape.rows * c->shape.columns;
    float *values = xcalloc(count, sizeof *values);
    format_decode(c->shape.format, c->host, 0, count, values);
    bool ok = file_write_atomic("kernel", values, count * sizeof(float), 0644, error) &&
              file_write_atomic("reference", c->expected, count * sizeof(float), 0644, error);
    free(values);
    return ok;
}

static bool run_case(struct rig *rig, const json_t *given, struct error *error) {
    struct cell *cell =
        rig_cell(rig, json_object_get(given, "problem"), json_get_int(given, "batch", 0), 0);
    const char *name;
    json_t *shape;
    json_object_foreach (json_object_get(given, "shapes"), name, shape) {
        if (!replace(cell_tensor(cell, name), shape, error))
            return false;
    }
    struct backend_queue *queue = rig->session.queue;
    struct call *call = rig_call(rig, cell);
    rig_require(cell_audit(cell, queue, SIZE_MAX, &(struct cell_damage){0}, &rig_fault) &&
                call_submit(call, cell, queue, &rig_fault));
    rig_validate(cell, queue);
    rig_call_free(rig, call);
    return write_output(cell_tensor(cell, "c"), error);
}

int main(int argc, char **argv) {
    if (argc < 6)
        return 2;
    struct rig rig;
    struct error error;
    bool ok = true;
    rig_open(&rig, argv[4], argv + 1);
    for (int i = 5; ok && i < argc; i++) {
        ok = chdir(argv[i]) == 0 || error_errno(&error, ERROR_INPUT, "cannot enter it");
        json_t *given = ok ? json_read_file("cell.json", &error) : NULL;
        ok = given && run_case(&rig, given, &error);
        if (!ok)
            fprintf(stderr, "%s: %s\n", argv[i], error.message);
        json_decref(given);
    }
    rig_close(&rig);
    return !ok;
}
