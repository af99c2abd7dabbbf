/* Time zones from the system's database. The C library knows just one zone for a whole process, so
 * the database's files (RFC 8536) are read here. */
#pragma once

#include "proto/base/buffer.h"

enum { DAY_S = 86400, HOUR_S = 3600 };

typedef struct Zone Zone;

/* Follows a name that zone_find() does not know. */
extern const char ZONE_UNKNOWN[];

/* By a name such as Europe/Berlin; NULL if there is none. A zone is read once, never changes and is
 * never freed, so any thread may hold it. */
const Zone *zone_find(Slice name);
const char *zone_name(const Zone *zone);

/* How far the zone's clocks are ahead of UTC at a time. */
double zone_offset_s(const Zone *zone, double time_s);
/* Likewise when they show `local_s`. For a time that they show twice, `*again_s` is how much later
 * they do so again; else it is 0. A time that they skip has the offset from before. */
double zone_local_offset_s(const Zone *zone, double local_s, double *again_s);
/* The offset that a word such as CEST stands for in the zone's latest use of it, or NaN. */
double zone_abbreviation_s(const Zone *zone, Slice word);

/* Days since 1970. A day past the end of its month runs on into the next. */
int calendar_days(int year, int month, int day);
