#include "tests/intel/xe/xe.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST = 1 << 16,
    /* The driver maps this much of the file without creating an object. */
    RESERVED_BYTES = 1 << 16,
    ADDRESS_BITS = 48,
};

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static struct object {
    uint64_t offset, bytes;
    char *host;
} objects[MOST] = {{0, RESERVED_BYTES}};
static struct range {
    uint32_t space;
    uint64_t address, bytes;
    uintptr_t host;
} ranges[MOST];
static uint32_t last_object, range_count;

int memory_file(void) {
    static int file = -1;
    if (file < 0)
        file = memfd_create("xe-stand-in", MFD_CLOEXEC);
    return file;
}

uint32_t memory_create(uint64_t bytes) {
    pthread_mutex_lock(&guard);
    uint64_t offset = objects[last_object].offset + objects[last_object].bytes;
    uint32_t made = 0;
    if (last_object + 1 < MOST && ftruncate(memory_file(), (off_t)(offset + bytes)) == 0) {
        made = ++last_object;
        objects[made] = (struct object){
            offset, bytes,
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory_file(), (off_t)offset)};
    }
    pthread_mutex_unlock(&guard);
    return made;
}

/* Small ones keep their content: an engine may still be reading a ring that was just closed. */
void memory_release(uint32_t object) {
    if (object <= last_object && objects[object].bytes > 16 << 20)
        fallocate(memory_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)objects[object].offset, (off_t)objects[object].bytes);
}

uint64_t memory_offset(uint32_t object) {
    return object ? objects[object].offset : (uint64_t)getpagesize();
}

void memory_bind(uint32_t space, uint64_t address, uint64_t bytes, uint32_t object,
                 uint64_t offset) {
    pthread_mutex_lock(&guard);
    if (range_count == MOST)
        abort();
    ranges[range_count++] =
        (struct range){space, address, bytes, (uintptr_t)objects[object].host + offset};
    pthread_mutex_unlock(&guard);
}

void memory_unbind(uint32_t space, uint64_t address, uint64_t bytes) {
    pthread_mutex_lock(&guard);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < range_count; i++)
        if (ranges[i].space != space || ranges[i].address - address >= bytes)
            ranges[kept++] = ranges[i];
    range_count = kept;
    pthread_mutex_unlock(&guard);
}

void *memory_at(uint32_t space, uint64_t address) {
    address %= UINT64_C(1) << ADDRESS_BITS;
    uintptr_t host = 0;
    pthread_mutex_lock(&guard);
    for (const struct range *range = ranges; range < ranges + range_count; range++)
        if (range->space == space && address - range->address < range->bytes)
            host = range->host + (address - range->address);
    pthread_mutex_unlock(&guard);
    if (!host) {
        fprintf(stderr, "xe stand-in: page fault at %#llx\n", (unsigned long long)address);
        pthread_exit(NULL);
    }
    return (void *)host;
}
