/* The socket of --listen. */
#pragma once

#include "common/base/error.h"

struct address {
    int socket;
    bool loopback;
    char *url;
};

/* Refuses an address beyond loopback unless `may_be_public`, before it binds. */
MUST_CHECK bool address_listen(struct address *address, const char *host_and_port,
                               bool may_be_public, struct error *error);
