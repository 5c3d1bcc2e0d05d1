#include "runtime/imports.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/compiler.h"

struct object {
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t read_only_from, read_only_to;
};

struct redirection {
    uintptr_t inside;
    const struct import *imports;
    size_t count;
    bool is_complete;
};

/* Returns whether the object contains `address`. */
static bool describe(const struct dl_phdr_info *info, uintptr_t address, struct object *object)
{
    bool contains = false;

    *object = (struct object){.base = info->dlpi_addr};
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        uintptr_t start = object->base + header->p_vaddr;

        if (header->p_type == PT_LOAD) {
            contains |= address - start < header->p_memsz;
        } else if (header->p_type == PT_DYNAMIC) {
            object->dynamic = (const Elf64_Dyn *)start;
        } else if (header->p_type == PT_GNU_RELRO) {
            object->read_only_from = start;
            object->read_only_to = start + header->p_memsz;
        }
    }
    return contains;
}

static uintptr_t entry(const struct object *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *each = object->dynamic; each->d_tag != DT_NULL; each++)
        if (each->d_tag == tag)
            return each->d_un.d_val;
    return 0;
}

/* On some processors the loader has added the base already. */
static const void *table(const struct object *object, Elf64_Sxword tag)
{
    uintptr_t address = entry(object, tag);

    return (const void *)(address < object->base ? object->base + address : address);
}

static bool overwrite(const struct object *object, uintptr_t slot, void *replacement)
{
    uintptr_t page_size = (uintptr_t)getpagesize();
    uintptr_t page = slot & -page_size;
    bool read_only = slot >= object->read_only_from && page + page_size <= object->read_only_to;

    if (read_only && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    store_release((void *_Atomic *)slot, replacement);
    if (read_only)
        mprotect((void *)page, page_size, PROT_READ);
    return true;
}

static bool redirect_in(const struct object *object, Elf64_Sxword tag, Elf64_Sxword size_tag,
                        const struct import *import)
{
    const Elf64_Rela *relocations = table(object, tag);
    const Elf64_Sym *symbols = table(object, DT_SYMTAB);
    const char *names = table(object, DT_STRTAB);

    for (size_t i = 0; i < entry(object, size_tag) / sizeof *relocations; i++)
        if (strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, import->name) == 0)
            return overwrite(object, object->base + relocations[i].r_offset, import->replacement);
    return false;
}

static bool redirect_all(const struct object *object, const struct redirection *wanted)
{
    bool is_complete = object->dynamic;

    for (size_t i = 0; object->dynamic && i < wanted->count; i++)
        is_complete &= redirect_in(object, DT_JMPREL, DT_PLTRELSZ, &wanted->imports[i]) ||
                       redirect_in(object, DT_RELA, DT_RELASZ, &wanted->imports[i]);
    return is_complete;
}

static int redirect_if_inside(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct redirection *wanted = argument;
    struct object object;

    (void)size;
    if (describe(info, wanted->inside, &object))
        wanted->is_complete = redirect_all(&object, wanted);
    return 0;
}

static int redirect_if_outside(struct dl_phdr_info *info, size_t size, void *argument)
{
    const struct redirection *wanted = argument;
    struct object object;

    (void)size;
    if (!describe(info, wanted->inside, &object))
        redirect_all(&object, wanted);
    return 0;
}

bool imports_redirect(const void *inside, const struct import *imports, size_t count)
{
    struct redirection wanted = {(uintptr_t)inside, imports, count, false};

    dl_iterate_phdr(redirect_if_inside, &wanted);
    return wanted.is_complete;
}

void imports_redirect_everywhere(const struct import *imports, size_t count)
{
    dl_iterate_phdr(redirect_if_outside,
                    &(struct redirection){(uintptr_t)redirect_all, imports, count, false});
}
