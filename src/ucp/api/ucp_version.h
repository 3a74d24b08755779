/* The version of the UCP interface that Skiff implements. */
#ifndef UCP_VERSION_H_
#define UCP_VERSION_H_

#define UCP_API_MAJOR 1
#define UCP_API_MINOR 22

#define UCP_VERSION_MAJOR_SHIFT 24
#define UCP_VERSION_MINOR_SHIFT 16

/* One number for a version, usable in #if: UCP_API_VERSION >= UCP_VERSION(1, 14). */
#define UCP_VERSION(major, minor)                                                                  \
    ((major) * (1 << UCP_VERSION_MAJOR_SHIFT) + (minor) * (1 << UCP_VERSION_MINOR_SHIFT))
#define UCP_API_VERSION UCP_VERSION(UCP_API_MAJOR, UCP_API_MINOR)

#endif
