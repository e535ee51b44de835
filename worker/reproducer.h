#pragma once

#include "worker/measurement.h"

/* Logs a command that runs the config of a failed order on this cell alone. */
void reproducer_log(const struct measurement *measurement, const struct order *order);
