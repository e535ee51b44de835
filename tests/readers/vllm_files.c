/* File names, config files and serving logs. */
#include "common/base/json.h"
#include "common/base/memory.h"
#include "common/kernel/kernel.h"
#include "engine/config_file.h"
#include "engine/vllm/serving_log.h"
#include "engine/vllm/traffic.h"
#include "tests/readers/fuzz.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static const char *const names[] = {
    "N=576,K=2048,device_name=Intel(R)_Graphics_[0xe223],dtype=fp8_w8a8,block_shape=[128,128].json",
    "N=512,K=7168,device_name=NVIDIA_L40,dtype=fp8_w8a8,block_shape=[128, 128].json",
    "E=8,N=7168,device_name=NVIDIA_H200.json",
    "E=128,N=384,device_name=AMD_Instinct_MI300X,dtype=fp8_w8a8,block_shape=[128,128].json",
    "E=256,N=256,device_name=NVIDIA_H20,dtype=fp8_w8a8,block_shape=[128,128]_down.json",
    "E=384,N=256,device_name=Intel(R)_Arc(TM)_Pro_B70_Graphics,dtype=int4_w4a16.json",
    "kernel=rmsnorm,hidden=4096,device_name=cpu.json",
    "headdim=64,dstate=128,device_name=NVIDIA_H200,cache_dtype=float16.json",
    "choices=fp8,N=512,K=256,block_shape=[128,128],dtype=bfloat16,device_name=NVIDIA_H200.json",
    "choices=int8,N=512,K=256,dtype=float16,device_name=NVIDIA_H200.json",
    "NVIDIA_H200_SHRINK.json",
    "NVIDIA_H200_FUSED_MOE_LORA_W2_EXPAND.json",
};
static const char name_words[] =
    "N=\nE=\n,K=\n,N=\nkernel=\n,device_name=\n,dtype=\n,block_shape=[\n]\n_down\n.json\n_H200_\n"
    ",per_channel_quant=True\n,backend=flydsl\nint8_w8a16\n../";

static void check_device(const char *reported) {
    struct error error = {0};
    json_t *problem = json_pack("{sisi}", "E", 8, "N", 64);
    char *file = layout_file_name(layout_find("vllm-moe"), "", problem, reported, &error);
    struct file_name name;
    assert(file || !fuzz_refused(&error));
    assert(!file || (!strchr(file, '/') && layout_parse_name(file, &name, &error)));
    free(file);
    json_decref(problem);
}

/* A name that shows a problem is the name that this problem gets. */
static void check_round_trip(const char *file, const struct file_name *name) {
    struct error error;
    json_t *problem = layout_name_problem(name, &error);
    char *device = layout_device_name(name->layout, name->device, &error);
    if (problem && text_equal(device, name->device) && !name->sglang_spelling) {
        char *again = layout_file_name(name->layout, "", problem, device, &error);
        assert(text_equal(again, file));
        free(again);
    }
    free(device);
    json_decref(problem);
}

bool fuzz_name(struct rng *rng) {
    struct text file = {0}, device = {0};
    text_printf(&device, "AMD Instinct MI50/MI60");
    mutate_bytes(rng, &device, name_words);
    check_device(device.data);
    text_printf(&file, "%s", PICK(rng, names));
    mutate_bytes(rng, &file, name_words);
    struct file_name name;
    struct error error = {0};
    bool taken = layout_parse_name(file.data, &name, &error) || fuzz_refused(&error);
    if (taken)
        check_round_trip(file.data, &name);
    text_free(&device);
    text_free(&file);
    return taken;
}

static void check_entries(const struct config_file *file) {
    for (size_t i = 0; i < file->entry_count; i++) {
        const struct file_entry *entry = &file->entries[i];
        int64_t tile = json_get_int(entry->config, "BLOCK_SIZE_K", 0);
        int64_t block = json_get_int(entry->problem, "block_k", 0);
        const struct layout *layout = file->name.layout;
        assert(entry->batch <= MAX_DIMENSION);
        assert(layout_same_place(layout, entry,
                                 layout_look_up(layout, file->entries, file->entry_count,
                                                entry->problem, entry->batch)));
        bool one_block = json_get_int(entry->problem, "K", INT64_MAX) <= block;
        assert(!tile || one_block || block % tile == 0);
    }
}

bool fuzz_config(struct rng *rng) {
    static const char words[] = "triton_version\nUSE_TMA\nSPLIT_K\ngrf_mode\nkpack\nnum_ctas\n"
                                "BLOCK_SIZE_K\n 16\n016\n-1\n4096\nauto";
    json_t *seed = json_object();
    for (int batch = 1; batch <= 1024; batch *= 8) {
        char key[16];
        snprintf(key, sizeof key, "%d", batch);
        json_object_set_new(seed, key,
                            json_pack("{sisisisisi}", "BLOCK_SIZE_M", 16, "BLOCK_SIZE_N", 64,
                                      "BLOCK_SIZE_K", 128, "GROUP_SIZE_M", 1, "num_warps", 4));
    }
    struct text content = {0}, file = {0};
    text_printf(&file, "%s", PICK(rng, names));
    /* A LoRA file has four more levels, and one of experts five. */
    int levels = text_starts_with(file.data, "NVIDIA") ? 4 + !!strstr(file.data, "MOE") : 0;
    while (levels--)
        seed = json_pack("{so}", "2", seed);
    if (text_starts_with(file.data, "choices=")) {
        seed = json_pack("{s[{sis{ss}}{so}]}", "entries", "to", 1, "choice", "implementation",
                         "stock", "choice", seed);
        char checksum[HASH_TEXT_SIZE];
        hash_json(seed, checksum);
        json_object_set_new(seed, "checksum", json_string(checksum));
    }
    mutate_json(rng, seed, words, &content);
    if (!rng_below(rng, 4))
        mutate_bytes(rng, &file, name_words);
    struct config_file config;
    config_file_parse(file.data, content.data, content.length, &config);
    assert(config.errors + config.warnings == config.finding_count);
    check_entries(&config);
    bool taken = !config.errors;
    config_file_free(&config);
    text_free(&file);
    text_free(&content);
    json_decref(seed);
    return taken;
}

static void add_log_line(struct rng *rng, struct text *log) {
    static const char words[] = "Config file not found at \nUsing configuration from \n\x1b[33m\n"
                                "\\u001b[0m\n#033[\n,device_name=\n.json\n{\"log\":\"\n\"}\nE=8,N=";
    struct text line = {0};
    text_printf(&line, "\x1b[0;36m(Worker_TP1 pid=71)\x1b[0;0m %s /a/%s, /b/%s",
                rng_below(rng, 3) ? "Config file not found at" : "Using configuration from",
                PICK(rng, names), names[2]);
    if (!rng_below(rng, 4))
        text_printf(&line, " tunefleet plugin %s",
                    rng_below(rng, 2) ? "took over 2 layers: 2 of 512x256 (table 0123abcd)"
                                      : "stands aside: it has no table");
    while (!rng_below(rng, 3)) {
        json_t *record = json_pack("{so}", "log", json_string(line.data));
        char *wrapped = json_compact(record);
        line.length = 0;
        text_printf(&line, "%s", wrapped);
        free(wrapped);
        json_decref(record);
    }
    mutate_bytes(rng, &line, words);
    text_add(log, line.data, line.length);
    text_printf(log, "\n");
    text_free(&line);
}

static void encode_log(struct rng *rng, struct text *log) {
    struct text encoded = {0};
    if (rng_below(rng, 2)) {
        text_add(&encoded, "\xff\xfe", 2);
        for (size_t i = 0; i < log->length; i++)
            text_add(&encoded, (char[]){log->data[i], 0}, 2);
    } else {
        /* One stored block, which may then be damaged or cut like any other. */
        uint16_t length = log->length < UINT16_MAX ? (uint16_t)log->length : UINT16_MAX;
        uint32_t end[] = {(uint32_t)crc32(0, (Bytef *)log->data, length), length};
        text_add(&encoded, "\x1f\x8b\x08\0\0\0\0\0\0\x03\x01", 11);
        text_add(&encoded, (uint16_t[]){length, (uint16_t)~length}, 4);
        text_add(&encoded, log->data, length);
        text_add(&encoded, end, sizeof end);
    }
    mutate_bytes(rng, &encoded, "\xd8\n\xdc");
    text_free(log);
    *log = encoded;
}

static void fuzz_traffic(struct rng *rng) {
    struct text log = {0};
    text_printf(&log,
                "- Capture sizes: [1, 8]\n| 3 | 8 | 5 | FULL | 254 |\nIteration(4): 1 context "
                "requests, 90 context tokens, 2 generation requests, 2 generation tokens\n");
    mutate_bytes(rng, &log, "|\n99999999999\n0\nNONE\n, \n]");
    fuzz_write_file("traffic.log", &log);
    struct error error = {0};
    json_t *traffic = traffic_read((const char *[]){"traffic.log", NULL}, &error);
    json_t *keys = traffic ? traffic_keys(traffic) : NULL;
    assert(traffic ? json_array_size(keys) > 0 : !fuzz_refused(&error));
    json_decref(keys);
    json_decref(traffic);
    text_free(&log);
}

bool fuzz_log(struct rng *rng) {
    static const char planted[] = "E=77,N=99,device_name=planted.json";
    struct text log = {0};
    text_printf(&log, "INFO started\n");
    do
        add_log_line(rng, &log);
    while (rng_below(rng, 2));
    text_printf(&log, "Config file not found at /c/%s", planted);
    bool plain = rng_below(rng, 3);
    if (!plain)
        encode_log(rng, &log);
    fuzz_write_file("server.log", &log);
    fuzz_traffic(rng);
    struct serving_log read = serving_log_new();
    struct error error = {0};
    bool taken = serving_log_read(&read, "server.log", &error) || fuzz_refused(&error);
    /* No damage hides a later line. */
    const struct logged_file *last = g_hash_table_lookup(read.by_name, planted);
    assert(!plain || (taken && last && last->missed));
    for (size_t i = 0; i < read.files->len; i++) {
        const struct logged_file *file = read.files->pdata[i];
        struct file_name name;
        assert(file->path && layout_parse_name(file->name, &name, &error) != file->foreign);
    }
    serving_log_free(&read);
    text_free(&log);
    return taken;
}
