/*
 * Preloaded, this makes any device refuse a queue pair as irdma does on an X722: when it asks for
 * more than 48 inline bytes. Each request goes to standard error.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>

enum { INLINE_MAX = 48 };

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    /* Shunt opens the library for itself alone, where RTLD_NEXT does not look. */
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
    __typeof__(&ibv_create_qp) create = dlsym(library, "ibv_create_qp");

    fprintf(stderr, "asked for %u inline bytes\n", qp_init_attr->cap.max_inline_data);
    if (qp_init_attr->cap.max_inline_data <= INLINE_MAX)
        return create(pd, qp_init_attr);
    errno = EINVAL;
    return NULL;
}
