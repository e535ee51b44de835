/* Reaching a server through a libpq address, which may name several hosts. */
#pragma once

#include "common/base/error.h"

#include <libpq-fe.h>

MUST_CHECK bool address_check(const char *uri, struct error *error);
/* A non-blocking connection to the first host that answers, or to the first that takes writes. The
 * address's own target_session_attrs overrides that choice. */
PGconn *address_connect(const char *uri, bool writable, struct error *error);
/* Pings the host that `connection` leads to or, with NULL, any host of the address. */
PGPing address_ping(const char *uri, const PGconn *connection);
/* Makes one line of a message that quotes libpq's. */
void address_join_lines(char *message);
