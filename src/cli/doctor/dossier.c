#include "cli/doctor/dossier.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/doctor/rdma.h"
#include "cli/output/setting_text.h"
#include "commit.h"
#include "util/compiler.h"

static const char *name;
static int fd = -1;

void dossier_open(const char *path)
{
    const char *folder = getenv("TMPDIR");
    char *made = new_text("%s/shunt-doctor-XXXXXX.txt", folder && *folder ? folder : "/tmp");
    struct utsname system = {0};

    name = path ? path : made;
    fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)
              : mkostemps(made, strlen(".txt"), O_APPEND | O_CLOEXEC);
    if (fd < 0)
        die(EXIT_CANNOT_PREPARE, "cannot write %s: %m; name another file with --output", name);
    if (path)
        free(made);
    uname(&system);
    dossier_add("shunt " SHUNT_VERSION " (commit " SHUNT_COMMIT ") on %s: %s %s %s, glibc %s\n\n",
                system.nodename, system.sysname, system.release, system.machine,
                gnu_get_libc_version());
}

void dossier_add(const char *format, ...)
{
    va_list arguments;

    if (fd < 0)
        return;
    va_start(arguments, format);
    vdprintf(fd, format, arguments);
    va_end(arguments);
}

void dossier_take_log(void)
{
    if (fd < 0 || settings.log_file[0] || settings.log != LOG_LEVEL_WARN)
        return;
    setenv("SHUNT_LOG", "debug", 1);
    setenv("SHUNT_LOG_FILE", name, 1);
}

static void add_file(const char *folder, const char *file)
{
    char *path = new_text("%s/%s", folder, file);
    char text[256];

    if (read_sysfs(path, text, sizeof text))
        dossier_add("%s: %.*s\n", path, (int)strcspn(text, "\n"), text);
    free(path);
}

/* The name of the file behind the link has rdma-core's version. */
static void add_rdma_core(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;
    char path[PATH_MAX];

    if (library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) == 0 &&
        realpath(map->l_name, path))
        dossier_add("%s\n", path);
}

const char *dossier_close(void)
{
    static const char *const files[] = {"fw_ver", "board_id", "device/vendor", "device/device"};

    dossier_add("\n");
    add_file("/etc", "os-release");
    add_rdma_core();
    for (unsigned port = 0; port < found_ports.count; port++)
        for (size_t i = 0; i < COUNT_OF(files); i++)
            add_file(found_ports.each[port].path, files[i]);
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *value = setting_text(setting); /* never the secret's */

        if (value)
            dossier_add("%s=%s\n", setting->name, value);
        free(value);
    }
    return name;
}
