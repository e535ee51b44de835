#include "coordinator/release/held.h"

#include "common/base/memory.h"

struct file_entry *held_entries(const struct release_file *file, size_t *count) {
    struct file_entry *entries = NULL;
    *count = 0;
    for (size_t i = 0; i < file->shape_count; i++) {
        const struct release_shape *shape = file->shapes[i];
        for (size_t j = 0; j < shape->entry_count; j++)
            if (shape->entries[j].in_file)
                *ARRAY_APPEND(entries, *count) = (struct file_entry){
                    shape->problem, shape->entries[j].batch, shape->entries[j].config->values};
    }
    return entries;
}
