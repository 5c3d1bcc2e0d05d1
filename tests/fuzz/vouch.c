/* What `shunt vouch` reads from any user. */
#include "cli/vouch/request.h"
#include "fuzz.h"
#include "util/socket_diag.h"

/* Whatever is hashed under the secret must be of no use for another connection. */
static const struct tuple *asked_about;

static int check_text(unsigned char *out, size_t out_size, const unsigned char *text,
                      unsigned long long size, const unsigned char *key, size_t key_size)
{
    bool is_hello = memcmp(text, HELLO_MAGIC, MAGIC_SIZE) == 0;
    size_t offset = is_hello ? offsetof(struct hello, tuple) : offsetof(struct subject, tuple);
    struct tuple reversed = tuple_reversed(asked_about);

    (void)key, (void)key_size;
    INSIST(is_hello ? size == offsetof(struct hello, mac)
                    : memcmp(text, SUBJECT_MAGIC, MAGIC_SIZE) == 0);
    INSIST(memcmp(text + offset, asked_about, sizeof reversed) == 0 ||
           memcmp(text + offset, &reversed, sizeof reversed) == 0);
    memset(out, 1, out_size);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct vouch_request sent;
    struct vouch_request request;
    uint8_t key[KEY_SIZE] = {0};

    request_is_sound(data, size, &request);
    take(&input, &sent, sizeof sent);
    if (!request_is_sound(&sent, sizeof sent, &request))
        return 0;
    asked_about = &request.subject.tuple;
    INSIST(diag_request_for(asked_about).body.id.idiag_sport == asked_about->local.port);
    subject_hash(check_text, &request.subject, key, key);
    asked_about = NULL;
    return 0;
}
