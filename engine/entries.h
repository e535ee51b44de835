/* For the layouts themselves: entries in the order of their keys. */
#pragma once

#include "engine/layout.h"

/* Sorts by keys. Entries in the same place keep their order. */
void entries_sort(const struct layout *layout, struct file_entry *entries, size_t count);
