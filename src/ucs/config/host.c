/* Describes this host in the words that the section filters of ucx.conf use. */
#include <ucs/config/sources.h>
#include <ucs/sys/text.h>

#include <strings.h>

static const char unknown[] = "unknown";

#ifdef __x86_64__
#include <cpuid.h>

static const char *cpu_vendor(void)
{
    __builtin_cpu_init();
    if (__builtin_cpu_is("intel")) {
        return "Intel";
    }
    return __builtin_cpu_is("amd") ? "AMD" : unknown;
}

static const char *cpu_model(void)
{
    /* Server processors, by the family and model that /proc/cpuinfo shows. */
    static const struct {
        unsigned family, first_model, last_model;
        const char *name;
    } models[] = {
        {0x06, 0x3f, 0x3f, "Haswell"}, {0x06, 0x4f, 0x4f, "Broadwell"},
        {0x06, 0x55, 0x55, "Skylake"}, {0x06, 0x6a, 0x6c, "Icelake"},
        {0x17, 0x00, 0x2f, "Naples"},  {0x17, 0x30, 0x3f, "Rome"},
        {0x19, 0x00, 0x0f, "Milan"},   {0x19, 0x10, 0x1f, "Genoa"},
        {0x1a, 0x00, 0x1f, "Turin"},
    };
    unsigned signature = 0;
    unsigned unused;

    __get_cpuid(1, &signature, &unused, &unused, &unused);

    unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    for (size_t i = 0; i < ucs_static_array_size(models); i++) {
        if (family == models[i].family && model >= models[i].first_model &&
            model <= models[i].last_model) {
            return models[i].name;
        }
    }
    return unknown;
}
#else
#define cpu_vendor() unknown
#define cpu_model()  unknown
#endif

const char *ucs_config_host_property(const char *key, char *buffer, int max)
{
    if (strcasecmp(key, "CPU vendor") == 0) {
        return cpu_vendor();
    }
    if (strcasecmp(key, "CPU model") == 0) {
        return cpu_model();
    }
    if (strcasecmp(key, "Product name") == 0) {
        const char *name =
            ucs_read_first_line("/sys/devices/virtual/dmi/id/product_name", buffer, max);

        return *name ? name : unknown;
    }
    return NULL;
}
