/* With SHUNT_ESTIMATE, how full the host's network gets. The reporter's alone. */
#pragma once

/* Adds the traffic since the last call to the counters. */
void network_meter_sample(void);
