/* The ways in which dates and times of day are written. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/features/spec.h"

/* A time as it is written. */
typedef struct {
    int year;
    int month;
    int day;
    bool open_order; /* `day` and `month` are as written, and may be the other way round */
    bool is_short;   /* three parts of two digits, so `day` and `year` may be too */
    bool open_year;  /* and as in 24-01-31, either is as usual */
    double clock_s;
    bool has_clock;
    bool zoned;  /* by an offset, or as UTC */
    bool is_utc; /* which says nothing of local time */
    double zone_s;
    Slice zone_name; /* or by a name: CEST or Europe/Berlin */
} Stamp;

/* What came before a time of day. Each allows more forms than the one before. */
typedef enum { CLOCK_ALONE, CLOCK_AFTER_DATE, CLOCK_AFTER_T } ClockPlace;

/* Each reads the whole text, and leaves `*stamp` alone if it has none of the forms. */

/* A date, with or without a time of day. Digits alone are no date here. */
bool forms_read_date(Slice text, Stamp *stamp);
/* Digits alone, from 202401 to 20240131180000, in the years 1950 to 2099. */
bool forms_read_compact(Slice text, Stamp *stamp);
bool forms_read_clock(Slice text, ClockPlace place, Stamp *stamp);
bool forms_read_month(Slice text, Stamp *stamp);

/* By a part above 12; else DATES_AUTO. */
DateOrder forms_proven_order(const Stamp *stamp);
/* The date, taken as written in that order. It may then be no date. */
Stamp forms_in_order(Stamp stamp, DateOrder order);

bool forms_is_date(int year, int month, int day);
/* Sets the month and the day, once the year is known. False if it has no such day. */
bool forms_set_day_of_year(Stamp *stamp, int day);
/* Two digits mean 1969 to 2068, as in POSIX. */
int forms_full_year(int two_digits);
