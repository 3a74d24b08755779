/* A type that two callbacks mention. Skiff never calls them, so the type stays opaque. */
#ifndef UCS_STRING_BUFFER_H
#define UCS_STRING_BUFFER_H

typedef struct ucs_string_buffer ucs_string_buffer_t;

#endif
