/* Recognises UCX's settings, so that job scripts and clients that set them keep working. */
#ifndef UCS_CONFIG_IGNORED_H
#define UCS_CONFIG_IGNORED_H

/* Whether to accept and ignore a name, without "UCX_", once Skiff's own tables have not matched it.
 */
int skiff_config_is_ignored_name(const char *name_without_prefix);

#endif
