/*
 * When things happen. Each send is fetched and delivered in turn, and acknowledgements follow, so
 * many can be in flight. The seed decides which sends wait before delivery, with only their last
 * part in place, and which acknowledgements are late or lost.
 */
#include <errno.h>
#include <time.h>

#include "fabric/fabric.h"

enum {
    STEPS_IN_A_TURN = 96,
    BURST_NS = 100000, /* a port may run this far ahead of its speed, to spare short sleeps */
    ACK_TIMEOUT_UNIT_NS = 4096,
    RNR_UNIT_NS = 10000,
    RNR_FOR_EVER = 7,
};

static struct queue_pair *by_doorbell[QUEUE_PAIRS_MAX];
static struct queue_pair *busy;

static uint64_t clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void set_busy(struct queue_pair *pair, bool is_busy)
{
    if (is_busy && !pair->prev)
        DL_APPEND(busy, pair);
    if (!is_busy && pair->prev) {
        DL_DELETE(busy, pair);
        pair->prev = NULL;
    }
}

void engine_add(struct queue_pair *pair)
{
    while (by_doorbell[pair->doorbell]) {
        errno = ENOSPC;
        if (++pair->doorbell == QUEUE_PAIRS_MAX)
            die("queue pairs");
    }
    by_doorbell[pair->doorbell] = pair;
    /* Its last owner may have died half way through ringing it. */
    fabric.arena->doorbells[pair->doorbell / 64] &= ~(UINT64_C(1) << pair->doorbell % 64);
    pair->random = fabric.seed << 32 | counters_of(&pair->object)->queue_pairs_made++;
    counters_of(&pair->object)->queue_pairs++;
}

void engine_remove(struct queue_pair *pair)
{
    set_busy(pair, false);
    by_doorbell[pair->doorbell] = NULL;
    counters_of(&pair->object)->queue_pairs--;
}

void engine_fail(struct queue_pair *pair)
{
    if (pair->shared && pair->queues->state != IBV_QPS_ERR)
        event_raise(&pair->object, IBV_EVENT_QP_LAST_WQE_REACHED);
    pair->queues->state = IBV_QPS_ERR;
    set_busy(pair, true);
}

static uint64_t draw(struct queue_pair *pair, uint64_t bound)
{
    pair->random = pair->random * UINT64_C(6364136223846793005) + 1;
    return (pair->random >> 32) % bound;
}

static uint64_t lateness(struct queue_pair *pair)
{
    return draw(pair, 100) < fabric.late_percent ? 1 + draw(pair, fabric.late_us * 1000 + 1) : 0;
}

static void garble(struct send_request *request, struct garbling *garbling)
{
    request->immediate ^= garbling->immediate;
    request->remote_key ^= garbling->key;
    request->opcode ^= garbling->opcode;
    request->remote_address ^= garbling->address;
    *garbling = (struct garbling){0};
}

static bool overlaps(const struct send_request *a, const struct send_request *b)
{
    for (int i = 0; i < a->part_count; i++)
        for (int j = 0; j < MAX(b->part_count, b->opcode == IBV_WR_BIND_MW); j++)
            if (a->parts[i].addr < b->parts[j].addr + b->parts[j].length &&
                b->parts[j].addr < a->parts[i].addr + a->parts[i].length)
                return true;
    return false;
}

/* If a write is sent again, its own peer ignores what it then holds. But those bytes get there. */
static void check_reuse(const struct queue_pair *pair, const struct send_request *request)
{
    for (const struct queue_pair *other = busy; other && fabric.lost_percent; other = other->next)
        for (uint64_t send = other->sends_done;
             other != pair && other->object.session == pair->object.session &&
             send < other->sends_delivered;
             send++)
            if (overlaps(send_at(other->queues, send), request))
                blame(&pair->object, "a buffer went to another peer before its completion");
}

static void fetch(struct queue_pair *pair, struct send_request *request, uint64_t now)
{
    struct port *port = pair->port;
    uint32_t gigabits = port_description(port)->gigabits;
    uint64_t late = lateness(pair);

    if (request->length)
        garble(request, &pair->object.session->process->garbling);
    port->free_at = MAX(port->free_at, now) + request->length * UINT64_C(8) / gigabits;
    counters_of(&pair->object)->late_writes += late != 0;
    check_reuse(pair, request);
    if (late)
        transfer_last_part(pair, request);
    pair->due = MAX(now + late, port->free_at - BURST_NS);
    pair->failures = pair->rnr_failures = 0;
    pair->stage = STAGE_DELIVER;
}

static void finish_oldest(struct queue_pair *pair, enum ibv_wc_status status)
{
    const struct send_request *request = send_at(pair->queues, pair->sends_done++);
    enum ibv_wc_opcode opcode = request->opcode <= IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RDMA_WRITE
                                : request->opcode == IBV_WR_BIND_MW           ? IBV_WC_BIND_MW
                                                                              : IBV_WC_SEND;

    pair->sends_delivered = MAX(pair->sends_delivered, pair->sends_done);
    if (status || request->flags & IBV_SEND_SIGNALED)
        complete(pair, false,
                 (struct ibv_wc){.wr_id = request->id, .status = status, .opcode = opcode});
}

static uint64_t retry_time(const struct queue_pair *pair, uint64_t now)
{
    uint8_t timeout = pair->attributes.timeout;

    return timeout ? now + ((uint64_t)ACK_TIMEOUT_UNIT_NS << timeout) : NEVER;
}

/* One acknowledgement stands for all that were delivered before it. */
static void acknowledge(struct queue_pair *pair, uint64_t now)
{
    bool was_coming = pair->acknowledged > pair->sends_done;

    if (fabric.lost_percent && draw(pair, 100) < fabric.lost_percent) {
        if (!was_coming)
            pair->acknowledgement_due = retry_time(pair, now);
        return;
    }
    pair->acknowledged = pair->sends_delivered;
    if (!was_coming)
        pair->acknowledgement_due = now + lateness(pair);
}

static void fail_oldest(struct queue_pair *pair, enum ibv_wc_status status)
{
    engine_fail(pair);
    finish_oldest(pair, status);
}

static void send_again(struct queue_pair *pair, uint64_t now)
{
    counters_of(&pair->object)->retransmissions++;
    for (uint64_t send = pair->sends_done; send < pair->sends_delivered; send++) {
        if (!transfer_can_repeat(pair, send_at(pair->queues, send))) {
            fail_oldest(pair, IBV_WC_LOC_PROT_ERR);
            return;
        }
    }
    if (pair->losses++ > pair->attributes.retry_cnt)
        fail_oldest(pair, IBV_WC_RETRY_EXC_ERR);
    else
        acknowledge(pair, now);
}

static void take_acknowledgement(struct queue_pair *pair, uint64_t now)
{
    if (pair->acknowledged <= pair->sends_done) {
        send_again(pair, now);
        return;
    }
    while (pair->sends_done < pair->acknowledged)
        finish_oldest(pair, IBV_WC_SUCCESS);
    pair->losses = 0;
    pair->acknowledgement_due = retry_time(pair, now);
}

/* The codes 1 to 31 stand for 1, 2, 3, 4, 6, 8, 12 units and so on, and 0 is the longest. */
static uint64_t rnr_delay(unsigned code)
{
    code = code ? code : 32;
    return (uint64_t)RNR_UNIT_NS * (code == 1 ? 1 : (2 + code % 2) << (code / 2 - 1));
}

static void deliver(struct queue_pair *pair, const struct send_request *request, uint64_t now)
{
    const struct ibv_qp_attr *terms = &pair->attributes;
    /* The failure is reported only when the last try has timed out too. */
    enum ibv_wc_status status =
        pair->failures > terms->retry_cnt ? IBV_WC_RETRY_EXC_ERR : transfer(pair, request);

    if (status == IBV_WC_SUCCESS) {
        pair->sends_delivered++;
        pair->stage = STAGE_FETCH;
        acknowledge(pair, now);
    } else if (status == IBV_WC_RETRY_EXC_ERR && pair->failures++ <= terms->retry_cnt) {
        pair->due = retry_time(pair, now);
    } else if (status == IBV_WC_RNR_RETRY_EXC_ERR &&
               (terms->rnr_retry == RNR_FOR_EVER || pair->rnr_failures++ < terms->rnr_retry)) {
        pair->failures = 0;
        pair->due = now + rnr_delay(path_peer(pair)->attributes.min_rnr_timer);
    } else {
        if (status == IBV_WC_RNR_RETRY_EXC_ERR)
            blame(&pair->object, "the peer has no receive posted");
        while (pair->sends_done < pair->sends_delivered)
            finish_oldest(pair, IBV_WC_SUCCESS);
        fail_oldest(pair, status);
    }
}

static void flush(struct queue_pair *pair)
{
    struct work_queues *queues = pair->queues;
    struct receive_ring *receives = pair->receives;

    while (pair->sends_done < queues->sends_posted)
        finish_oldest(pair, IBV_WC_WR_FLUSH_ERR);
    while (!pair->shared && receives->taken < receives->posted) {
        uint64_t id = receives->entries[receives->taken++ % receives->size].id;

        complete(pair, true, (struct ibv_wc){.wr_id = id, .status = IBV_WC_WR_FLUSH_ERR});
    }
}

/* Returns when it next has something to do. */
static uint64_t take_turn(struct queue_pair *pair, uint64_t now)
{
    for (int step = 0; step < STEPS_IN_A_TURN; step++) {
        struct send_request *request = send_at(pair->queues, pair->sends_delivered);
        uint64_t answered =
            pair->sends_done < pair->sends_delivered ? pair->acknowledgement_due : NEVER;
        uint64_t due = pair->sends_delivered < pair->queues->sends_posted ? pair->due : NEVER;

        if (pair->queues->state == IBV_QPS_ERR) {
            flush(pair);
            return NEVER;
        }
        if (MIN(answered, due) > now)
            return MIN(answered, due);
        if (answered <= now)
            take_acknowledgement(pair, now);
        else if (pair->stage == STAGE_FETCH)
            fetch(pair, request, now);
        else
            deliver(pair, request, now);
    }
    return now;
}

bool engine_is_rung(void)
{
    for (uint32_t group = 0; group < QUEUE_PAIRS_MAX / 64 / 64; group++)
        if (fabric.arena->rung_words[group])
            return true;
    return false;
}

/* Clears a word, and passes on the number of each bit that was set in it. */
static void take_bits(_Atomic uint64_t *words, uint32_t index, void (*take)(uint32_t number))
{
    for (uint64_t bits = words[index] ? atomic_exchange(&words[index], 0) : 0; bits;
         bits &= bits - 1)
        take(index * 64 + __builtin_ctzll(bits));
}

static void answer_doorbell(uint32_t doorbell)
{
    if (by_doorbell[doorbell])
        set_busy(by_doorbell[doorbell], true);
}

static void answer_word(uint32_t word)
{
    take_bits(fabric.arena->doorbells, word, answer_doorbell);
}

uint64_t engine_run(void)
{
    uint64_t soonest = NEVER;

    for (uint32_t group = 0; group < QUEUE_PAIRS_MAX / 64 / 64; group++)
        take_bits(fabric.arena->rung_words, group, answer_word);
    /* A turn may add to the end of the list, so the next is looked up after it. */
    for (struct queue_pair *pair = busy, *next = NULL; pair; pair = next) {
        uint64_t due = take_turn(pair, clock_ns());

        next = pair->next;
        if (due == NEVER)
            set_busy(pair, false);
        soonest = MIN(soonest, due);
    }

    uint64_t now = clock_ns();
    return soonest == NEVER ? NEVER : MAX(soonest, now) - now;
}
