#include "event/set_links.h"

#include <errno.h>

#include "base/containers.h"

static int control_doorbell(struct set *set, int operation, const struct set_link *entry)
{
    struct epoll_event event = {EPOLLIN, {.u64 = entry->tag}};

    lock_take(&set->lock);
    int error = set_control(set, operation, (int)(entry->tag - SET_TAG), &event);
    lock_release(&set->lock);
    return error;
}

static int attach(struct set *set, struct set_link *entry)
{
    entry->tag = SET_TAG | (uint64_t)own_fd(&entry->link->doorbell);
    if (set->links_entrusted) {
        link_entrust(entry->link);
        return 0;
    }

    int error = control_doorbell(set, EPOLL_CTL_ADD, entry);
    if (!error && set->link_sleepers)
        link_begin_sleep(entry->link);
    return error;
}

static void detach(struct set *set, const struct set_link *entry)
{
    if (set->links_entrusted) {
        link_reclaim(entry->link);
        return;
    }
    control_doorbell(set, EPOLL_CTL_DEL, entry);
    if (set->link_sleepers)
        link_end_sleep(entry->link);
}

static struct set_link *find(const struct set *set, const struct link *link)
{
    struct set_link *entry = set->links;

    while (entry && entry->link != link)
        entry = entry->next;
    return entry;
}

static int add_entry(struct set *set, struct link *link)
{
    struct set_link *entry = heap_new(struct set_link);

    if (!entry)
        return -ENOMEM;
    *entry = (struct set_link){.link = link, .items = 1, .next = set->links};

    int error = attach(set, entry);
    if (error)
        heap_delete(entry);
    else
        set->links = entry;
    return error;
}

int set_links_add(struct set *set, struct link *link)
{
    int error = 0;

    lock_take(&set->links_lock);
    struct set_link *entry = find(set, link);
    if (entry)
        entry->items++;
    else
        error = add_entry(set, link);
    lock_release(&set->links_lock);
    return error;
}

void set_links_remove(struct set *set, struct link *link)
{
    lock_take(&set->links_lock);
    struct set_link *entry = find(set, link);
    if (entry && --entry->items == 0) {
        struct set_link *links = set->links;

        detach(set, entry);
        LL_DELETE(links, entry);
        set->links = links;
        heap_delete(entry);
    }
    lock_release(&set->links_lock);
}

void set_links_poll(struct set *set)
{
    if (!load_relaxed(&set->links))
        return;
    lock_take(&set->links_lock);
    for (struct set_link *entry = load_relaxed(&set->links); entry; entry = entry->next)
        link_poll(entry->link);
    lock_release(&set->links_lock);
}

void set_links_begin_sleep(struct set *set)
{
    lock_take(&set->links_lock);
    if (set->link_sleepers++ == 0 && !set->links_entrusted)
        for (struct set_link *entry = set->links; entry; entry = entry->next)
            link_begin_sleep(entry->link);
    lock_release(&set->links_lock);
}

void set_links_end_sleep(struct set *set)
{
    lock_take(&set->links_lock);
    if (--set->link_sleepers == 0 && !set->links_entrusted)
        for (struct set_link *entry = set->links; entry; entry = entry->next)
            link_end_sleep(entry->link);
    lock_release(&set->links_lock);
}

void set_links_acknowledge(struct set *set, uint64_t tag)
{
    lock_take(&set->links_lock);
    for (struct set_link *entry = set->links; entry; entry = entry->next)
        if (entry->tag == tag)
            link_acknowledge(entry->link);
    lock_release(&set->links_lock);
}

void set_links_follow_move(struct set *set, const struct own_fd *moved)
{
    lock_take(&set->links_lock);
    for (struct set_link *entry = set->links; entry; entry = entry->next) {
        if (&entry->link->doorbell == moved) {
            detach(set, entry);
            attach(set, entry);
        }
    }
    lock_release(&set->links_lock);
}

void set_links_entrust(struct set *set)
{
    lock_take(&set->links_lock);
    if (!set->links_entrusted) {
        for (struct set_link *entry = set->links; entry; entry = entry->next) {
            detach(set, entry);
            link_entrust(entry->link);
        }
        set->links_entrusted = true;
    }
    lock_release(&set->links_lock);
}

void set_links_reset(struct set *set)
{
    lock_take(&set->links_lock);
    set->links_entrusted = false;
    lock_release(&set->links_lock);
}
