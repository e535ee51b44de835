/* What the card says of itself. The counts are a B70's published ones; the rest is made up. */
#include "tests/intel/xe/xe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xe_drm.h>

static const uint64_t MEMORY_BYTES = UINT64_C(32656) << 20;

static int give(struct drm_xe_device_query *query, const void *answer, size_t bytes) {
    if (query->size)
        memcpy((void *)(uintptr_t)query->data, answer, bytes);
    query->size = (uint32_t)bytes;
    return 0;
}

/* A list is its count in eight bytes, then its items. */
static int give_list(struct drm_xe_device_query *query, const void *items, size_t bytes,
                     size_t item_bytes) {
    uint64_t list[128] = {bytes / item_bytes};
    memcpy(list + 1, items, bytes);
    return give(query, list, sizeof *list + bytes);
}
#define GIVE_LIST(query, items) give_list(query, items, sizeof(items), sizeof *(items))

int query_answer(struct drm_xe_device_query *query) {
    const uint64_t config[] = {
        [DRM_XE_QUERY_CONFIG_REV_AND_DEVICE_ID] = 0xe223,
        [DRM_XE_QUERY_CONFIG_FLAGS] = DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM,
        [DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = 1 << 16,
        [DRM_XE_QUERY_CONFIG_VA_BITS] = 48,
        [DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY] = 1,
    };
    /* The firmware's table: a key, a length and a value. */
    const uint32_t hardware[][3] = {
        {1, 1, 8},  /* slices */
        {2, 1, 32}, /* Xe cores */
        {3, 1, 8},  /* vector engines of a core */
        {10, 1, 8}, /* memory channels */
        {11, 1, 4}, /* memory type */
        {15, 1, 8}, /* threads of a vector engine */
        {23, 1, 1}, {24, 1, 1}, {62, 1, 64}, {64, 1, 768}, {65, 1, 128}, /* engines, caches */
    };
    const struct drm_xe_gt tiles[] = {{.reference_clock = XE_TICKS_A_SECOND,
                                       .near_mem_regions = 1 << 1,
                                       .far_mem_regions = 1 << 0,
                                       .ip_ver_major = 20,
                                       .ip_ver_minor = 2}};
    const struct drm_xe_engine engines[] = {{{DRM_XE_ENGINE_CLASS_RENDER}},
                                            {{DRM_XE_ENGINE_CLASS_COPY}},
                                            {{DRM_XE_ENGINE_CLASS_COMPUTE}}};
    const struct drm_xe_mem_region regions[] = {
        {DRM_XE_MEM_REGION_CLASS_SYSMEM, 0, 1 << 12, UINT64_C(16) << 30},
        {DRM_XE_MEM_REGION_CLASS_VRAM, 1, 1 << 16, MEMORY_BYTES,
         .cpu_visible_size = getenv("XE_SMALL_BAR") ? 256 << 20 : MEMORY_BYTES}};
    const struct {
        uint16_t tile, type;
        uint32_t bytes;
        uint64_t mask;
    } topology[] = {{0, DRM_XE_TOPO_DSS_GEOMETRY, 8, UINT32_MAX},
                    {0, DRM_XE_TOPO_DSS_COMPUTE, 8, UINT32_MAX},
                    {0, DRM_XE_TOPO_L3_BANK, 8, UINT32_MAX},
                    {0, DRM_XE_TOPO_SIMD16_EU_PER_DSS, 8, UINT8_MAX}};
    const struct drm_xe_query_engine_cycles cycles = {
        .width = 64, .engine_cycles = engine_ticks(), .cpu_timestamp = engine_nanoseconds()};

    switch (query->query) {
    case DRM_XE_DEVICE_QUERY_CONFIG:
        return GIVE_LIST(query, config);
    case DRM_XE_DEVICE_QUERY_GT_LIST:
        return GIVE_LIST(query, tiles);
    case DRM_XE_DEVICE_QUERY_ENGINES:
        return GIVE_LIST(query, engines);
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS:
        return GIVE_LIST(query, regions);
    case DRM_XE_DEVICE_QUERY_HWCONFIG:
        return give(query, hardware, sizeof hardware);
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY:
        return give(query, topology, sizeof topology);
    case DRM_XE_DEVICE_QUERY_ENGINE_CYCLES:
        return give(query, &cycles, sizeof cycles);
    default:
        return EINVAL;
    }
}
