/*
 * The profile file. It is text: one item a line, with tab-separated fields in this order.
 *
 *   skiff-profile  VERSION
 *   process        PID  MODE  HOST  PROGRAM
 *   location       ID  TYPE  LINE  FILE  FUNCTION  NAME     for each call site, IDs from 1 up
 *   thread         TID  START  END  DROPPED                 for each thread, followed by its
 *   total          LOCATION  COUNT  TIME                      totals, in accum mode, and its
 *   event          LOCATION  TIME  PARAM32  PARAM64           events, oldest first, in log mode
 *   end                                                     absent if the file was cut short
 *
 * Numbers are decimal. MODE has a bit for each UCS_PROFILE_MODE_*, and TYPE is a
 * ucs_profile_type_t. Times are nanoseconds of CLOCK_MONOTONIC. Text may be empty, and has no
 * control characters.
 *
 * A scope's name and total time belong to its SCOPE_END location. DROPPED counts the events that
 * newer ones replaced, so a log may open with the ends of scopes whose beginnings are gone.
 *
 * A reader skips lines and trailing fields that it does not know. Any other change raises VERSION.
 */
#ifndef UCS_PROFILE_FORMAT_H
#define UCS_PROFILE_FORMAT_H

#define SKIFF_PROFILE_MAGIC   "skiff-profile"
#define SKIFF_PROFILE_VERSION 1

#endif
