#include "transport/route.h"
static enum reason probe(void)
{
    return REASON_NO_DEVICE;
}
const struct transport rsocket_transport = {.path = SHUNT_PATH_RSOCKET, .probe = probe};
