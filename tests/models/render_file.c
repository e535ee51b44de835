/* Renders one config file into a folder, reads it back, and prints the config that the layout's
 * look-up finds for each query. Standard input is
 *   {"layout", "device", "folder", "entries": [[problem, batch, config]],
 *    "queries": [[problem, batch]]} */
#include "common/base/files.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/config_file.h"

#include <assert.h>
#include <glib.h>
#include <string.h>

static struct file_entry entry_of(const json_t *row) {
    return (struct file_entry){json_array_get(row, 0), json_integer_value(json_array_get(row, 1)),
                               json_array_get(row, 2)};
}

int main(void) {
    struct error error;
    json_t *request = json_read_file("-", &error), *row, *answers = json_array();
    const struct layout *layout = layout_find(json_get_string(request, "layout", NULL));
    const json_t *rows = json_object_get(request, "entries");
    g_autofree struct file_entry *entries = xcalloc(json_array_size(rows), sizeof *entries);
    size_t i;
    json_array_foreach (rows, i, row)
        entries[i] = entry_of(row);
    g_autofree char *name = layout_file_name(layout, layout->kernel, entries[0].problem,
                                             json_get_string(request, "device", ""), &error);
    g_autofree char *content = layout_render(layout, entries, json_array_size(rows), NULL);
    g_autofree char *path = xasprintf("%s/%s", json_get_string(request, "folder", ""), name);
    struct config_file file;
    bool ok = file_write_atomic(path, content, strlen(content), 0644, &error) &&
              config_file_read(path, &file, &error);
    assert(ok && file.name.layout == layout && !file.finding_count);
    json_array_foreach (json_object_get(request, "queries"), i, row) {
        struct file_entry query = entry_of(row);
        const struct file_entry *found =
            layout_look_up(layout, file.entries, file.entry_count, query.problem, query.batch);
        json_array_append(answers, found ? found->config : json_null());
    }
    json_print(answers);
    config_file_free(&file);
    json_decref(answers);
    json_decref(request);
}
