/* Who may ask. */
#pragma once

#include "coordinator/dashboard/dashboard.h"
#include "coordinator/dashboard/reply.h"

#include <microhttpd.h>

MUST_CHECK bool access_check_token(const char *token, struct error *error);
/* Checks the Host header and the token. A refusal is left in `reply`. */
MUST_CHECK bool access_granted(const struct dashboard_settings *settings, bool loopback,
                               struct MHD_Connection *connection, struct reply *reply);
