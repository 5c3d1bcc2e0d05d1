#include "runtime/imports.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/compiler.h"

struct object {
    uintptr_t inside;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t read_only_from, read_only_to;
};

static int find_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct object *wanted = argument;
    struct object found = {.base = info->dlpi_addr};
    bool contains = false;

    (void)size;
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        uintptr_t start = found.base + header->p_vaddr;

        if (header->p_type == PT_LOAD) {
            contains |= wanted->inside - start < header->p_memsz;
        } else if (header->p_type == PT_DYNAMIC) {
            found.dynamic = (const Elf64_Dyn *)start;
        } else if (header->p_type == PT_GNU_RELRO) {
            found.read_only_from = start;
            found.read_only_to = start + header->p_memsz;
        }
    }
    if (contains)
        *wanted = found;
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

bool imports_redirect(const void *inside, const struct import *imports, size_t count)
{
    struct object object = {.inside = (uintptr_t)inside};

    if (!dl_iterate_phdr(find_object, &object) || !object.dynamic)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!redirect_in(&object, DT_JMPREL, DT_PLTRELSZ, &imports[i]) &&
            !redirect_in(&object, DT_RELA, DT_RELASZ, &imports[i]))
            return false;
    return true;
}
