/* list_cards [SELECTION]: prints what discovery finds, and each card's health, as JSON. */
#include "common/base/clock.h"
#include "common/base/json.h"
#include "worker/device/describe.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    struct device *devices;
    size_t count;
    struct error error;
    if (!devices_discover(argc > 1 ? argv[1] : NULL, &devices, &count, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return error.kind == ERROR_INPUT ? 2 : 1;
    }
    json_t *cards = json_array();
    for (size_t i = 0; i < count; i++) {
        struct health_monitor *monitor = health_open(&devices[i]);
        /* Power is energy over the time between two readings. */
        clock_sleep(0.025);
        struct health health = health_read(monitor);
        health_close(monitor);
        json_t *card = device_describe(&devices[i]);
        json_object_set_new(card, "health", health_describe(&health));
        json_array_append_new(cards, card);
    }
    json_print(cards);
    json_decref(cards);
    free(devices);
    return 0;
}
