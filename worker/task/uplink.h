/* The worker's side of the conversation: Hello, heartbeats, and results until acknowledged. */
#pragma once

#include "proto/transport.h"
#include "worker/child/settings.h"

struct task;
struct uplink;

/* Borrows the settings and the devices. */
struct uplink *uplink_open(const struct worker_settings *settings, const struct device *devices,
                           size_t device_count, struct error *error);
/* Sends the results that are left once more, and says goodbye. */
void uplink_close(struct uplink *uplink);
zmq_pollitem_t uplink_poll_item(const struct uplink *uplink);

/* Gives the next Pulse, Survey, Task or Refusal. It has already acted on its part of a Pulse. */
bool uplink_receive(struct uplink *uplink, struct message *message);
/* Sends at most once: the coordinator asks again for what it misses. */
void uplink_send(struct uplink *uplink, Wire__Envelope *envelope);
/* Takes over a task that has been concluded. */
void uplink_deliver(struct uplink *uplink, struct task *task);
bool uplink_holds(const struct uplink *uplink, uint64_t task);
size_t uplink_undelivered(const struct uplink *uplink);

/* Makes a heartbeat due at once. */
void uplink_report_change(struct uplink *uplink);
bool uplink_heartbeat_due(const struct uplink *uplink);
/* Adds the tasks that await an Ack to `heartbeat`, whose `tasks` the caller grew with ARRAY_APPEND
 * and frees. */
void uplink_send_heartbeat(struct uplink *uplink, Wire__Heartbeat *heartbeat);
/* Sends the results that are due. False when the coordinator has turned our key away. */
MUST_CHECK bool uplink_advance(struct uplink *uplink, struct error *error);
/* Whether a coordinator knows us, and has answered lately. */
bool uplink_connected(const struct uplink *uplink);
