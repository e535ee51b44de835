/* What this host lets us use. */
#pragma once

/* One for each core of our affinity mask and CPU quota, as far as the memory goes. */
unsigned host_compile_slots(void);
