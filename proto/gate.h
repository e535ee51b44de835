/* Accepts the coordinator's connections and relays them to ZeroMQ, on a thread of its own. ZeroMQ
 * alone would accept any number, and let each fill a whole message's memory before it shows a key.
 * Here strangers are few, small and short-lived. */
#pragma once

#include "common/base/error.h"

struct gate;

/* Borrows the listening socket, and the path of ZeroMQ's. Raises the limit on descriptors. */
struct gate *gate_open(int socket, const char *inner_path, bool keyed, struct error *error);
/* Call it before ZeroMQ closes, so that no client takes that for a refusal. */
void gate_expect_close(struct gate *gate);
/* Passes on what is waiting, and hangs up. */
void gate_close(struct gate *gate);
/* Bounded, so that a stranger cannot fill the disk through the log. Any thread may call it. */
void gate_log_refusal(const char *who, const char *reason);
