/* Which of our environment variables a runner must not see. */
#pragma once

#include <stdbool.h>

/* `variable` is "NAME=value". */
bool secrets_in_variable(const char *variable);
