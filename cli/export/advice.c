#include "cli/export/advice.h"

#include "cli/export/container.h"
#include "cli/export/naming.h"
#include "cli/export/suggest.h"
#include "common/base/card.h"
#include "common/base/json.h"
#include "common/base/memory.h"
#include "engine/verdict/wording.h"
#include "engine/vllm/install.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void say(const char *format, ...) {
    char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    text_scrub(line, true);
    puts(line);
    free(line);
}

struct kinds {
    bool served, simulated, wna16, foreign, plugin;
};

static struct kinds kinds_of(const struct summary *summary) {
    struct kinds kinds = {0};
    for (size_t i = 0; i < summary->selection->shape_count; i++) {
        const struct release_shape *shape = summary->selection->shapes[i];
        const struct layout *layout = layout_find(shape->file->layout);
        if (shape->simulated)
            kinds.simulated = true;
        else if (text_equal(shape->kernel, "native-wna16-gemm"))
            kinds.wna16 = true;
        else if (layout->in_plugin)
            kinds.plugin = true;
        else if (!layout_is_served(layout))
            kinds.foreign = true;
        else
            kinds.served = true;
    }
    return kinds;
}

/* Empties the command. */
static void say_command(struct text *command) {
    say("    %s", command->data);
    text_free(command);
}

static void say_export(const struct summary *summary, const struct options *options,
                       const char *flags) {
    struct text command = {0};
    suggest_command(&command, options, "export", true);
    text_printf(&command, " --release %lld",
                (long long)summary->selection->release->heading.release);
    for (size_t i = 0; i < options_count(options, "device-name"); i++) {
        text_printf(&command, " --device-name ");
        text_add_shell_word(&command, options_at(options, "device-name", i));
    }
    bool gaps = summary->selection->missing.count || summary->selection->stale.count;
    text_printf(&command, "%s %s", gaps ? " --partial" : "", flags);
    say_command(&command);
}

static void print_container_use(const char *out) {
    struct text command = {0};
    say("To add them to the image, or to mount them instead:");
    char *layer = xasprintf("%s/" CONTAINER_FILE, out),
         *mounts = xasprintf("%s/" CONTAINER_MOUNTS, out);
    text_printf(&command, "docker build --tag vllm-tuned --file ");
    text_add_shell_word(&command, layer);
    text_printf(&command, " ");
    text_add_shell_word(&command, out);
    say_command(&command);
    text_add_shell_word(&command, mounts);
    text_printf(&command, " [FLAGS OF docker run] IMAGE [ARGUMENTS]");
    say_command(&command);
    free(mounts);
    free(layer);
}

static void print_placement(const struct summary *summary, const struct options *options) {
    const char *out = summary->out ? summary->out : "";
    if (options_given(options, "container")) {
        print_container_use(out);
        return;
    }
    for (const struct layout *const *layout = layouts; *layout; layout++) {
        if (!layout_is_served(*layout) || !naming_has_layout(summary->named, *layout))
            continue;
        g_autofree char *sentence = vllm_explain_place(*layout, out);
        say("%s", sentence);
    }
    if (summary->plugin_site) {
        struct text path = {0};
        g_autofree char *absolute = g_canonicalize_filename(out, NULL);
        text_add_shell_word(&path, absolute);
        say("vLLM finds the plugin with PYTHONPATH=%s, or among its Python's packages.", path.data);
        text_free(&path);
    }
    say("To copy them there (for an image, give --out DIR --container IMAGE instead):");
    say_export(summary, options, "--install");
}

static void add_words(struct text *command, const json_t *words) {
    for (size_t i = 0; json_is_string(json_array_get(words, i)); i++) {
        text_printf(command, "%s", command->length ? " " : "");
        text_add_shell_word(command, json_string_value(json_array_get(words, i)));
    }
}

static void print_serving(const struct summary *summary, const struct options *options) {
    const char *const *aliases = card_aliases(summary->selection->release->heading.device_model);
    if (aliases && !options_given(options, "device-name"))
        say("Drivers call this card \"%s\" or \"%s\"; --device-name all writes both.", aliases[0],
            aliases[1]);
    const struct verdicts *verdicts = &summary->selection->verdicts;
    for (const struct verdict *each = verdicts->items; each < verdicts->items + verdicts->count;
         each++) {
        if (each->advice != ADVICE_SERVE || !each->model)
            continue;
        struct text command = {0};
        const json_t *lora = json_object_get(each->model, "lora");
        add_words(&command, *each->flags ? json_object_get(each->model, "serve_variables") : NULL);
        add_words(&command, json_object_get(lora, "serve_variables"));
        text_printf(&command, "%s", command.length ? " " : "");
        suggest_serve(&command, each->model, false);
        add_words(&command, json_object_get(lora, "serve_flags"));
        for (size_t i = 0; each->flags[i]; i++) {
            text_printf(&command, " ");
            text_add_shell_word(&command, each->flags[i]);
        }
        say("To serve %s with them, and to compare that with stock:",
            json_get_string(each->model, "name", ""));
        say_command(&command);
        suggest_command(&command, options, "prove", true);
        say_command(&command);
    }
}

void advice_print_verdicts(const struct verdicts *verdicts) {
    struct arena arena = {0};
    for (const struct verdict *each = verdicts->items; each < verdicts->items + verdicts->count;
         each++) {
        say("%s", verdict_headline(each, &arena));
        for (size_t i = 0; i < each->part_count; i++)
            say("  %s", verdict_part_sentence(&each->parts[i], &arena));
        const char *prediction = verdict_prediction(each, &arena);
        if (prediction)
            say("  %s", prediction);
        putchar('\n');
    }
    arena_clear(&arena);
}

void advice_print(const struct summary *summary, const struct options *options) {
    bool any = summary->selection->shape_count;
    struct kinds kinds = kinds_of(summary);
    if (kinds.simulated)
        say("The simulated times say nothing about a real card, so their files never get a name "
            "that vLLM reads.");
    if (kinds.wna16)
        say("vLLM reads no config file for dense wNa16, so these results are for tunefleet's own "
            "kernel, under its own name.");
    if (kinds.foreign && !kinds.plugin)
        say("vLLM reads no config file for a kernel that is not its own, so those are named "
            "kernel=NAME,...");
    bool installed = summary->installed > 0;
    if (any && !options_given(options, "out") && !options_given(options, "install")) {
        say("The results are stored. To write the files:");
        say_export(summary, options, "--out DIR");
    } else if ((kinds.served || summary->plugin_site) && summary->changes.count) {
        if (!installed || options_given(options, "container"))
            print_placement(summary, options);
        print_serving(summary, options);
    }
}
