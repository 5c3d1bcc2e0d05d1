/* What has become of the bytes in a backlog. */
#pragma once

enum delivery {
    DELIVERY_DONE,        /* all are in the reader's window, as they always are on shm */
    DELIVERY_UNDER_WAY,   /* some writes have not been acknowledged */
    DELIVERY_HELD_UP,     /* the rest waits for memory, or for the peer's Shunt */
    DELIVERY_WINDOW_FULL, /* the rest waits for the reader */
};
