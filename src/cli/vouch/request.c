#include "cli/vouch/request.h"

/* The secret also seals other datagrams, whose MACs must stay out of reach. */
static bool is_about_own_connection(const struct hello *hello, const struct tuple *tuple)
{
    struct tuple reversed = tuple_reversed(tuple);

    return memcmp(hello->magic, HELLO_MAGIC, MAGIC_SIZE) == 0 &&
           (memcmp(&hello->tuple, tuple, sizeof *tuple) == 0 ||
            memcmp(&hello->tuple, &reversed, sizeof *tuple) == 0);
}

bool request_is_sound(const void *bytes, size_t size, struct vouch_request *request)
{
    const struct subject *subject = &request->subject;

    if (size != sizeof *request)
        return false;
    memcpy(request, bytes, size);
    /* The kernel's lookup reads both addresses in the family of the first. */
    if (memcmp(subject->magic, SUBJECT_MAGIC, MAGIC_SIZE) != 0 ||
        endpoint_is_v4(&subject->tuple.local) != endpoint_is_v4(&subject->tuple.remote))
        return false;
    if (subject->kind == SUBJECT_HELLO)
        return is_about_own_connection(&subject->hello, &subject->tuple);
    /* Otherwise the other end would take the asker for a holder of the secret, and ask no proofs.
     */
    if (subject->kind == SUBJECT_CHANNEL)
        return subject->greetings[0].is_vouched || subject->greetings[1].is_vouched;
    return subject->kind == SUBJECT_CONNECTION;
}
