/* Finds the table slots through which one loaded library calls given functions, and hooks them. */

#include "got.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#define IS_SLOT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_SLOT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#define IS_SLOT(type) ((void)(type), false)
#define NO_KNOWN_SLOTS
#endif

typedef struct {
    void *handle;
    const struct link_map *map;
    uintptr_t end;
    uintptr_t sealed_start, sealed_end; /* the pages made read-only after relocation */
} library_t;

static int find_segments(struct dl_phdr_info *info, size_t size, void *arg)
{
    uintptr_t page_mask = -(uintptr_t)getpagesize();
    library_t *library = arg;

    (void)size;
    if (info->dlpi_addr != library->map->l_addr) {
        return 0;
    }
    for (int i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        uintptr_t end = start + info->dlpi_phdr[i].p_memsz;
        if (info->dlpi_phdr[i].p_type == PT_LOAD && end > library->end) {
            library->end = end;
        } else if (info->dlpi_phdr[i].p_type == PT_GNU_RELRO) {
            library->sealed_start = start & page_mask;
            library->sealed_end = end & page_mask;
        }
    }
    return 1;
}

static bool contains(const library_t *library, const void *address)
{
    return (uintptr_t)address >= library->map->l_addr && (uintptr_t)address < library->end;
}

static uintptr_t dynamic_value(const library_t *library, int tag)
{
    const ElfW(Dyn) *entry = library->map->l_ld;

    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader makes these addresses absolute, except in a dynamic section that it cannot write. */
static const void *dynamic_table(const library_t *library, int tag)
{
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value < library->map->l_addr ? library->map->l_addr + value : value);
}

/* Where lazy binding would point the slot. Left to happen, it would also remove the hook. */
static void *resolve(const library_t *library, const ElfW(Sym) * symbol, const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);

    /* A program that is not position-independent offers its own stub as the function's address. */
    if (function != NULL && symbol->st_shndx == SHN_UNDEF && contains(library, function)) {
        return dlsym(RTLD_NEXT, name);
    }
    return function != NULL ? function : dlsym(library->handle, name);
}

static int hook_table(const library_t *library, int table_tag, int size_tag,
                      const ucm_hook_spec_t *specs, size_t count)
{
    const ElfW(Rela) *relocation = dynamic_table(library, table_tag);
    const ElfW(Rela) *end = relocation + dynamic_value(library, size_tag) / sizeof(*relocation);
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    int hooked = 0;

    /* The bulk of a large library's relocations name no symbol, and come first. */
    relocation += table_tag == DT_RELA ? dynamic_value(library, DT_RELACOUNT) : 0;
    for (; relocation < end; relocation++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
        uintptr_t slot = library->map->l_addr + relocation->r_offset;

        for (size_t i = 0; i < count && IS_SLOT(ELF64_R_TYPE(relocation->r_info)); i++) {
            if (strcmp(names + symbol->st_name, specs[i].name) != 0) {
                continue;
            }
            void *seen = __atomic_load_n((void **)slot, __ATOMIC_RELAXED);
            void *target = contains(library, seen) ? resolve(library, symbol, specs[i].name) : seen;
            if (seen == NULL || target == NULL) {
                continue; /* nothing defines it */
            }
            bool sealed = slot >= library->sealed_start && slot < library->sealed_end;
            if (!ucm_hook_slot(&specs[i], (void **)slot, seen, target, sealed)) {
                return -1;
            }
            hooked++;
        }
    }
    return hooked;
}

int ucm_got_hook_library(void *handle, const ucm_hook_spec_t *specs, size_t count)
{
    library_t library = {.handle = handle};

#ifdef NO_KNOWN_SLOTS
    return -1;
#endif
    if (dlinfo(handle, RTLD_DI_LINKMAP, &library.map) != 0 ||
        !dl_iterate_phdr(find_segments, &library)) {
        return -1;
    }
    if (contains(&library, (void *)hook_table)) {
        return 0; /* our own calls must reach the real functions */
    }
    int calls = hook_table(&library, DT_JMPREL, DT_PLTRELSZ, specs, count);
    int addresses = hook_table(&library, DT_RELA, DT_RELASZ, specs, count);
    return calls < 0 || addresses < 0 ? -1 : calls + addresses;
}
