#include "proto/base/zone.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NAME_BYTES = 63, MAX_FILE_BYTES = 1 << 16, MAX_WORD_BYTES = 7, LAST_RULED_YEAR = 2200 };

const char ZONE_UNKNOWN[] =
    "is not in /usr/share/zoneinfo; expected a name such as Europe/Berlin, from the package tzdata";

typedef struct {
    double start_s;
    double offset_s;
    char word[MAX_WORD_BYTES + 1];
} Period;

struct Zone {
    char *name;
    Period *periods; /* in order; the first has no start */
    size_t count;
    size_t capacity;
    struct Zone *next;
};

/* Counts years from March, which puts the leap day last; 153 days make each five months. */
int calendar_days(int year, int month, int day) {
    year -= month <= 2;
    int day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    return 365 * year + year / 4 - year / 100 + year / 400 + day_of_year - 719468;
}

static void add_period(Zone *zone, Period period, double start_s) {
    if (zone->count == 0 || start_s > zone->periods[zone->count - 1].start_s) {
        period.start_s = start_s;
        zone->periods = mem_reserve(zone->periods, &zone->capacity, zone->count + 1, sizeof period);
        zone->periods[zone->count++] = period;
    }
}

/* Hours, as in 2, -1 or 5:30. */
static double take_hours(char **text) {
    double sign = **text == '-' ? -1 : 1;
    double seconds = fabs((double)strtol(*text, text, 10)) * HOUR_S;
    for (int unit_s = 60; **text == ':'; unit_s /= 60) {
        seconds += (double)strtol(*text + 1, text, 10) * unit_s;
    }
    return sign * seconds;
}

/* As in CET-1 or <+0530>-5:30, where the hours are those behind UTC. */
static Period take_period(char **text, double usual_offset_s) {
    size_t size = **text == '<' ? strcspn(*text, ">") : strcspn(*text, "+-,0123456789\n");
    Period period = {0};
    memcpy(period.word, *text, size_min(size, MAX_WORD_BYTES));
    *text += size + ((*text)[size] == '>');
    period.offset_s = **text == ',' ? usual_offset_s : -take_hours(text);
    return period;
}

/* A yearly change of the clocks. Week 5 is a month's last, and weekday 0 is Sunday. */
typedef struct {
    int month;
    int week;
    int weekday;
    double clock_s;
} Change;

/* As in ,M10.5.0/3 */
static bool take_change(char **text, Change *change) {
    int *parts[] = {&change->month, &change->week, &change->weekday};
    if (strncmp(*text, ",M", 2) != 0) {
        return false;
    }
    ++*text;
    for (size_t i = 0; i < COUNT_OF(parts) && **text; i++) {
        *parts[i] = (int)(strtoul(*text + 1, text, 10) % 13);
    }
    change->clock_s = 2 * HOUR_S;
    if (**text == '/') {
        ++*text;
        change->clock_s = take_hours(text);
    }
    return true;
}

static double change_local_s(Change change, int year) {
    int first = change.week < 5 ? calendar_days(year, change.month, 7 * change.week - 6)
                                : calendar_days(year, change.month + 1, 1) - 7;
    int weekday = (first + 4) % 7; /* 1970 began on a Thursday */
    return (double)(first + (change.weekday + 7 - weekday) % 7) * DAY_S + change.clock_s;
}

/* A file ends with the rule for all later years, such as CET-1CEST,M3.5.0,M10.5.0/3. */
static void add_ruled_periods(Zone *zone, char *rule) {
    Period periods[2];
    Change ends[2] = {{0}};
    periods[0] = take_period(&rule, 0);
    periods[1] = take_period(&rule, periods[0].offset_s + HOUR_S);
    if (!take_change(&rule, &ends[0]) || !take_change(&rule, &ends[1])) {
        return;
    }
    for (int year = 1970; year <= LAST_RULED_YEAR; year++) {
        for (int turn = 0; turn < 2; turn++) {
            int i = turn ^ (ends[0].month > ends[1].month);
            add_period(zone, periods[!i], change_local_s(ends[i], year) - periods[i].offset_s);
        }
    }
}

static int64_t big_endian(const char *bytes, size_t size) {
    uint64_t value = (unsigned char)*bytes >= 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++) {
        value = value << 8 | (unsigned char)bytes[i];
    }
    return (int64_t)value;
}

typedef struct {
    const char *times;
    const char *indexes; /* of each time's type */
    const char *types;
    const char *words;
    size_t time_count;
    size_t type_count;
    size_t word_bytes;
} Block;

static bool take_block(Slice *file, size_t time_bytes, Block *block) {
    enum { COUNTS_AT = 20, HEADER_BYTES = 44, TYPE_BYTES = 6 };
    enum { UT_FLAGS, STANDARD_FLAGS, LEAPS, TIMES, TYPES, WORD_BYTES, COUNTS };
    if (file->size < HEADER_BYTES || !scan_starts(*file, "TZif")) {
        return false;
    }
    size_t counts[COUNTS];
    for (size_t i = 0; i < COUNTS; i++) {
        counts[i] = size_min((uint64_t)big_endian(file->data + COUNTS_AT + 4 * i, 4), file->size);
    }
    size_t types_at = HEADER_BYTES + counts[TIMES] * (time_bytes + 1);
    size_t words_at = types_at + counts[TYPES] * TYPE_BYTES;
    size_t size = words_at + counts[WORD_BYTES] + counts[LEAPS] * (time_bytes + 4) +
                  counts[STANDARD_FLAGS] + counts[UT_FLAGS];
    if (size >= file->size || counts[TYPES] == 0) {
        return false;
    }
    *block = (Block){.times = file->data + HEADER_BYTES,
                     .indexes = file->data + types_at - counts[TIMES],
                     .types = file->data + types_at,
                     .words = file->data + words_at,
                     .time_count = counts[TIMES],
                     .type_count = counts[TYPES],
                     .word_bytes = counts[WORD_BYTES]};
    *file = scan_after(*file, size);
    return true;
}

static Period period_of_type(const Block *block, size_t index) {
    const char *type = block->types + 6 * size_min(index, block->type_count - 1);
    Period period = {.offset_s = (double)big_endian(type, 4)};
    const char *word = block->words + size_min((unsigned char)type[5], block->word_bytes);
    memcpy(period.word, word, strnlen(word, MAX_WORD_BYTES));
    return period;
}

/* The first block has times of 32 bits, and the second the same with 64. A NUL follows `bytes`. */
static Zone *parse(char *bytes, size_t size) {
    Slice rest = {bytes, size};
    Block block;
    if (!take_block(&rest, 4, &block) || !take_block(&rest, 8, &block)) {
        return NULL;
    }
    Zone *zone = mem_alloc(1, sizeof *zone);
    add_period(zone, period_of_type(&block, 0), -INFINITY);
    for (size_t i = 0; i < block.time_count; i++) {
        add_period(zone, period_of_type(&block, (unsigned char)block.indexes[i]),
                   (double)big_endian(block.times + 8 * i, 8));
    }
    add_ruled_periods(zone, bytes + size - rest.size + 1);
    return zone;
}

/* Names come in rows too, so none may lead out of the database, or to one file in many ways. */
static bool is_name(Slice name) {
    bool fits = name.size > 0 && name.size <= MAX_NAME_BYTES;
    for (size_t i = 0; fits && i < name.size; i++) {
        char c = name.data[i];
        bool starts_part = i == 0 || name.data[i - 1] == '/';
        fits = starts_part ? c >= 'A' && c <= 'Z'
                           : scan_is_letter(c) || scan_is_digit(c) || (c && strchr("/_+-", c));
    }
    return fits;
}

static Zone *load(Slice name) {
    char *path = mem_printf("/usr/share/zoneinfo/%.*s", (int)name.size, name.data);
    FILE *file = fopen(path, "rbe");
    free(path);
    if (!file) {
        return NULL;
    }
    char *bytes = mem_alloc(MAX_FILE_BYTES + 1, 1);
    Zone *zone = parse(bytes, fread(bytes, 1, MAX_FILE_BYTES, file));
    free(bytes);
    fclose(file);
    return zone;
}

const Zone *zone_find(Slice name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Zone *loaded;
    if (!is_name(name)) {
        return NULL;
    }
    pthread_mutex_lock(&lock);
    Zone *zone = loaded;
    while (zone && !slice_equal(slice_of(zone->name), name)) {
        zone = zone->next;
    }
    Zone *fresh = zone ? NULL : load(name);
    if (fresh) {
        fresh->name = slice_strdup(name);
        fresh->next = loaded;
        zone = loaded = fresh;
    }
    pthread_mutex_unlock(&lock);
    return zone;
}

const char *zone_name(const Zone *zone) {
    return zone->name;
}

double zone_offset_s(const Zone *zone, double time_s) {
    size_t at = 0;
    for (size_t end = zone->count; end - at > 1;) {
        size_t middle = (at + end) / 2;
        *(zone->periods[middle].start_s <= time_s ? &at : &end) = middle;
    }
    return zone->periods[at].offset_s;
}

double zone_local_offset_s(const Zone *zone, double local_s, double *again_s) {
    double before_s = zone_offset_s(zone, local_s - DAY_S);
    double after_s = zone_offset_s(zone, local_s + DAY_S);
    bool fits_before = zone_offset_s(zone, local_s - before_s) == before_s;
    bool fits_after = zone_offset_s(zone, local_s - after_s) == after_s;
    *again_s = fits_before && fits_after ? before_s - after_s : 0;
    return fits_after && !fits_before ? after_s : before_s;
}

double zone_abbreviation_s(const Zone *zone, Slice word) {
    for (size_t i = zone->count; i-- > 0;) {
        if (scan_is_word(word, zone->periods[i].word)) {
            return zone->periods[i].offset_s;
        }
    }
    return NAN;
}
