/* The input is laid over a sound counter file, so that it need not find a page of header itself. */
#include "cli/counters/figures.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t length = take_number(&input, 2);
    char *file = calloc(1, length + 1);
    struct counters_header header = {COUNTERS_MAGIC, COUNTERS_VERSION, COUNTERS_HEADER_SIZE,
                                     sizeof(struct connection_record), .slots = 4};
    struct snapshot snapshot;

    memcpy(file, &header, min_u64(length, sizeof header));
    while (input.left && length) {
        size_t place = take_number(&input, 2) % length;

        file[place] = (char)take_number(&input, 1);
    }
    if (snapshot_parse(&snapshot, file, length) == SNAPSHOT_OK) {
        INSIST(snapshot.connection_count * sizeof(struct connection_record) <= length);
        snapshot_measure_rates(&snapshot, &snapshot, 1);
        snapshot_close_all(&snapshot);
        snapshot_free(&snapshot);
    }
    free(file);
    return 0;
}
