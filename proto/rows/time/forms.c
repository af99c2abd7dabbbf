/* A form is a pattern, much as for strptime():
 *
 *     %Y  a year of four digits      %H  an hour                  %f  a fraction of the last part
 *     %y  of two or four             %M  a minute, two digits     %t  a time of day
 *     %m  a month, %b by its name    %S  a second, two digits     a blank: one or more
 *     %d  a day, or 31st             %j  a day of the year        ~   any blanks and punctuation
 *     %q  a quarter                  $   the end
 */
#include "proto/rows/time/forms.h"

#include "proto/base/memory.h"
#include "proto/base/scan.h"
#include "proto/base/zone.h"

enum { FIRST_COMPACT_YEAR = 1950, LAST_COMPACT_YEAR = 2099 };

typedef enum { ORDER_KNOWN, ORDER_OPEN, ORDER_AND_YEAR_OPEN } Doubt;

static const struct DateForm {
    const char *pattern;
    Doubt doubt;
} DATE_FORMS[] = {
    {"%Y-%m-%d", ORDER_KNOWN},
    {"%Y/%m/%d", ORDER_KNOWN},
    {"%Y.~%m.~%d", ORDER_KNOWN},
    {"%Y %m %d", ORDER_KNOWN},
    {"%Y%m%d", ORDER_KNOWN},
    {"%Y%m%d%H:%M", ORDER_KNOWN},
    {"%Y%m%d-%H%M%S", ORDER_KNOWN},
    {"%Y-%m-%d-%H-%M-%S", ORDER_KNOWN},
    {"%Y\u5E74%m\u6708%d\u65E5", ORDER_KNOWN},
    {"%Y~%b~%d", ORDER_KNOWN},
    {"%d.~%m.~%y", ORDER_KNOWN}, /* those who write points put the day first */
    {"%d/%m/%y", ORDER_OPEN},
    {"%d-%m-%Y", ORDER_OPEN},
    {"%d-%m-%y", ORDER_AND_YEAR_OPEN},
    {"%d %m %Y", ORDER_OPEN},
    {"%d~%b~%y", ORDER_KNOWN},
    {"%b~%d~%t~%y", ORDER_KNOWN},
    {"%b~%d~%y", ORDER_KNOWN},
    {"%Y-%j", ORDER_KNOWN},
    {"%Y-%m$", ORDER_KNOWN},
    {"%Y/%m$", ORDER_KNOWN},
    {"%YM%m$", ORDER_KNOWN},
    {"%Y\u5E74%m\u6708$", ORDER_KNOWN},
    {"%Y~%b$", ORDER_KNOWN},
    {"%m/%Y$", ORDER_KNOWN},
    {"%m-%Y$", ORDER_KNOWN},
    {"%b~%Y$", ORDER_KNOWN},
    {"%b-%y$", ORDER_KNOWN}, /* as spreadsheets show a month */
    {"%Y~Q%q$", ORDER_KNOWN},
    {"Q%q~%Y$", ORDER_KNOWN},
};

static const char *const COMPACT_FORMS[] = {"%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M",
                                            "%Y%m%d%H%M%S"};

/* The first that fits is taken. */
static const struct ClockForm {
    const char *pattern;
    ClockPlace place;
} CLOCK_FORMS[] = {
    {"%H:%M:%S%f", CLOCK_ALONE},    {"%H:%M:%S", CLOCK_ALONE},
    {"%H:%M%f", CLOCK_AFTER_T},     {"%H:%M", CLOCK_ALONE},
    {"%H.%M.%S%f", CLOCK_ALONE},    {"%H.%M.%S", CLOCK_ALONE},
    {"%H%f", CLOCK_AFTER_T}, /* in ISO 8601, T18.50 is half past six */
    {"%H.%M", CLOCK_AFTER_DATE},    {"%H-%M-%S%f", CLOCK_AFTER_DATE},
    {"%H-%M-%S", CLOCK_AFTER_DATE}, {"%H %M %S", CLOCK_AFTER_DATE},
    {"%H %M", CLOCK_AFTER_DATE},    {"%Hh%M", CLOCK_AFTER_DATE},
    {"%H%M%S%f", CLOCK_AFTER_DATE}, {"%H%M%S", CLOCK_AFTER_DATE},
    {"%H%M", CLOCK_AFTER_DATE},     {"%H", CLOCK_AFTER_DATE},
};

bool forms_is_date(int year, int month, int day) {
    static const int LENGTHS[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return year >= 1 && year <= 9999 && month >= 1 && month <= 12 && day >= 1 &&
           day <= LENGTHS[month - 1] + (month == 2 && is_leap);
}

int forms_full_year(int two_digits) {
    return two_digits + (two_digits < 69 ? 2000 : 1900);
}

bool forms_set_day_of_year(Stamp *stamp, int day) {
    for (stamp->month = 1; stamp->month < 12 && !forms_is_date(stamp->year, stamp->month, day);
         stamp->month++) {
        day -= calendar_days(stamp->year, stamp->month + 1, 1) -
               calendar_days(stamp->year, stamp->month, 1);
    }
    stamp->day = day;
    return forms_is_date(stamp->year, stamp->month, day);
}

DateOrder forms_proven_order(const Stamp *stamp) {
    if (stamp->day > 12) {
        return DATES_DMY;
    }
    return stamp->month > 12 ? DATES_MDY : DATES_AUTO;
}

Stamp forms_in_order(Stamp stamp, DateOrder order) {
    int first = stamp.day;
    if (order == DATES_MDY) {
        stamp.day = stamp.month;
        stamp.month = first;
    } else if (order == DATES_YMD) {
        stamp.day = stamp.year % 100;
        stamp.year = forms_full_year(first);
    }
    return stamp;
}

/* Returns how many digits it took. */
static int take_digits(Slice *text, int max_digits, int *value) {
    int count = 0;
    for (*value = 0; count < max_digits && text->size && scan_is_digit(*text->data); count++) {
        *value = 10 * *value + (*text->data - '0');
        *text = scan_after(*text, 1);
    }
    return count;
}

static char take_one_of(Slice *text, const char *choices) {
    if (text->size == 0 || *text->data == '\0' || !strchr(choices, *text->data)) {
        return 0;
    }
    *text = scan_after(*text, 1);
    return text->data[-1];
}

/* A space that does not break always counts. Returns whether there was any. */
static bool skip_any_of(Slice *text, const char *choices) {
    size_t before = text->size;
    while (take_one_of(text, choices) || scan_take(text, "\u202F") || scan_take(text, "\u00A0")) {
    }
    return text->size < before;
}

/* Takes a whole word if it is among `words`. */
static bool take_word(Slice *text, const char *words) {
    Slice word = {text->data, 0};
    while (word.size < text->size && scan_is_letter(word.data[word.size])) {
        word.size++;
    }
    bool found = word.size > 0 && scan_is_word(word, words);
    *text = scan_after(*text, found ? word.size : 0);
    return found;
}

static bool take_month_name(Slice *text, int *month) {
    static const char *const NAMES[] = {"jan january", "feb february", "mar march",
                                        "apr april",   "may",          "jun june",
                                        "jul july",    "aug august",   "sep sept september",
                                        "oct october", "nov november", "dec december"};
    for (int i = 0; i < 12 && text->size && scan_is_letter(*text->data); i++) {
        if (take_word(text, NAMES[i])) {
            *month = i + 1;
            return true;
        }
    }
    return false;
}

/* The 12 of "Mar 14 12:00:00" is no year. */
static bool take_year(Slice *text, bool may_be_short, int *year) {
    int digits = take_digits(text, 4, year);
    *year = digits == 2 ? forms_full_year(*year) : *year;
    return digits == 4 || (digits == 2 && may_be_short && !scan_starts(*text, ":"));
}

static bool take_clock_part(Slice *text, int min_digits, int max, int unit_s, Stamp *stamp) {
    int value = 0;
    bool found = take_digits(text, 2, &value) >= min_digits && value <= max;
    stamp->clock_s += value * unit_s;
    stamp->has_clock = true;
    return found && stamp->clock_s <= DAY_S;
}

static bool take_fraction(Slice *text, double unit_s, Stamp *stamp) {
    if (!take_one_of(text, ".,") || text->size == 0 || !scan_is_digit(*text->data)) {
        return false;
    }
    double fraction_s = 0;
    for (int digit = 0; take_digits(text, 1, &digit);) {
        unit_s /= 10;
        fraction_s += digit * unit_s;
    }
    stamp->clock_s += fraction_s;
    return stamp->clock_s <= DAY_S;
}

static bool take_clock(Slice *text, ClockPlace place, Stamp *stamp);

/* `before` is the part that this one follows with nothing between them, or 0. */
static bool take_part(Slice *text, char part, char before, Stamp *stamp) {
    int min_digits = before ? 2 : 1;
    switch (part) {
    case 'Y':
    case 'y':
        return take_year(text, part == 'y', &stamp->year);
    case 'm':
        return take_digits(text, 2, &stamp->month) >= min_digits;
    case 'b':
        return take_month_name(text, &stamp->month);
    case 'd': {
        bool found = take_digits(text, 2, &stamp->day) >= min_digits;
        take_word(text, "st nd rd th");
        return found;
    }
    case 'j':
        return take_digits(text, 3, &stamp->day) == 3 && forms_set_day_of_year(stamp, stamp->day);
    case 'q':
        take_digits(text, 1, &stamp->month);
        stamp->month = 3 * stamp->month - 2;
        return true;
    case 'H':
        return take_clock_part(text, min_digits, 24, HOUR_S, stamp);
    case 'M':
        return take_clock_part(text, 2, 59, 60, stamp);
    case 'S':
        return take_clock_part(text, 2, 60, 1, stamp);
    case 'f':
        return take_fraction(text, before == 'H' ? HOUR_S : before == 'M' ? 60 : 1, stamp);
    default:
        return take_clock(text, CLOCK_ALONE, stamp);
    }
}

static bool take_form(Slice *text, const char *pattern, Stamp *stamp) {
    bool fits = true;
    for (char before = 0; fits && *pattern; pattern++) {
        if (*pattern == '%') {
            fits = take_part(text, *++pattern, before, stamp);
            before = *pattern;
            continue;
        }
        before = 0;
        if (*pattern == '~') {
            bool is_in_number = text->size > 0 && scan_is_digit(*text->data) &&
                                scan_is_digit(text->data[-1]); /* no pattern starts with ~ */
            skip_any_of(text, " ,.-/");
            fits = !is_in_number;
        } else if (*pattern == ' ') {
            fits = skip_any_of(text, " ");
        } else if (*pattern == '$') {
            fits = text->size == 0;
        } else {
            fits = text->size > 0 && (*text->data == *pattern || (scan_is_letter(*pattern) &&
                                                                  *text->data == (*pattern | ' ')));
            *text = scan_after(*text, fits);
        }
    }
    return fits;
}

static bool take_half_of_day(Slice *text, Stamp *stamp) {
    skip_any_of(text, " ");
    bool afternoon = scan_take(text, "p.m.") || take_word(text, "pm p");
    if (!afternoon && !scan_take(text, "a.m.") && !take_word(text, "am a")) {
        return true;
    }
    skip_any_of(text, " ");
    int hour = (int)(stamp->clock_s / HOUR_S);
    stamp->clock_s += (hour % 12 + (afternoon ? 12 : 0) - hour) * HOUR_S;
    return hour >= 1 && hour <= 12;
}

/* CET, (CET), Europe/Paris or [Europe/Paris]. Empty if there is none. */
static Slice take_zone_name(Slice *text) {
    skip_any_of(text, " ");
    Slice name = *text;
    if ((scan_starts(name, "[") && name.data[name.size - 1] == ']') ||
        (scan_starts(name, "(") && name.data[name.size - 1] == ')')) {
        *text = scan_after(name, name.size);
        return (Slice){name.data + 1, name.size - 2};
    }
    for (name.size = 0; name.size < text->size && scan_is_letter(name.data[name.size]);) {
        name.size++;
    }
    if (name.size > 0 && scan_starts(scan_after(*text, name.size), "/")) {
        name.size = text->size;
    } else if (name.size < 3 || name.size > 5) {
        name.size = 0;
    }
    *text = scan_after(*text, name.size);
    return name;
}

static bool take_zone(Slice *text, Stamp *stamp) {
    bool is_utc = take_word(text, "z utc");
    stamp->zoned = is_utc || take_word(text, "gmt");
    char sign = take_one_of(text, "+-");
    if (!sign) {
        stamp->is_utc = is_utc;
        stamp->zone_name = take_zone_name(text);
        return true;
    }
    int hours = 0;
    int minutes = 0;
    bool found = take_digits(text, 2, &hours) > 0;
    take_one_of(text, ":");
    take_digits(text, 2, &minutes);
    stamp->zoned = true;
    stamp->zone_s = (sign == '-' ? -60 : 60) * (60 * hours + minutes);
    take_zone_name(text);
    return found && hours <= 24 && minutes < 60;
}

static bool take_clock(Slice *text, ClockPlace place, Stamp *stamp) {
    for (size_t i = 0; i < COUNT_OF(CLOCK_FORMS) && text->size && scan_is_digit(*text->data); i++) {
        Slice rest = *text;
        Stamp read = *stamp;
        read.clock_s = 0;
        if (CLOCK_FORMS[i].place <= place && take_form(&rest, CLOCK_FORMS[i].pattern, &read)) {
            *text = rest;
            *stamp = read;
            return take_half_of_day(text, stamp) && take_zone(text, stamp);
        }
    }
    return false;
}

bool forms_read_clock(Slice text, ClockPlace place, Stamp *stamp) {
    Stamp read = *stamp;
    bool found = take_clock(&text, place, &read) && text.size == 0;
    *stamp = found ? read : *stamp;
    return found;
}

bool forms_read_month(Slice text, Stamp *stamp) {
    return take_month_name(&text, &stamp->month);
}

/* What follows a date: nothing, or a time of day. */
static bool read_rest(Slice text, Stamp *stamp) {
    if (text.size == 0) {
        return true;
    }
    bool is_apart = scan_take(&text, ". ") || scan_take(&text, " at");
    is_apart |= skip_any_of(&text, "Tt_,: ");
    return is_apart && !stamp->has_clock &&
           forms_read_clock(text,
                            text.data[-1] == 'T' || text.data[-1] == 't' ? CLOCK_AFTER_T
                                                                         : CLOCK_AFTER_DATE,
                            stamp);
}

/* Digits with at most one point, as most cells are. */
static bool is_plain_number(Slice text) {
    bool has_point = false;
    for (size_t i = 0; i < text.size; i++) {
        if (!scan_is_digit(text.data[i]) && (text.data[i] != '.' || has_point)) {
            return false;
        }
        has_point |= text.data[i] == '.';
    }
    return true;
}

bool forms_read_date(Slice text, Stamp *stamp) {
    if (is_plain_number(text)) {
        return false;
    }
    if (take_word(&text, "mon tue wed thu fri sat sun monday tuesday wednesday thursday friday "
                         "saturday sunday")) {
        skip_any_of(&text, ", ");
    }
    for (size_t i = 0; i < COUNT_OF(DATE_FORMS); i++) {
        Slice rest = text;
        const char *pattern = DATE_FORMS[i].pattern;
        Stamp read = {.day = 1, .open_order = DATE_FORMS[i].doubt != ORDER_KNOWN};
        if (!take_form(&rest, pattern, &read)) {
            continue;
        }
        read.is_short = pattern[1] == 'd' && strstr(pattern, "%m") &&
                        (size_t)(rest.data - text.data) == strlen("24/01/31") &&
                        scan_is_digit(text.data[1]) && !scan_is_digit(text.data[5]);
        Stamp year_first = forms_in_order(read, DATES_YMD);
        bool may_start_with_year =
            read.is_short && forms_is_date(year_first.year, year_first.month, year_first.day);
        if ((may_start_with_year || forms_is_date(read.year, read.month, read.day) ||
             (read.open_order && forms_is_date(read.year, read.day, read.month))) &&
            read_rest(rest, &read)) {
            read.open_year = DATE_FORMS[i].doubt == ORDER_AND_YEAR_OPEN && may_start_with_year;
            *stamp = read;
            return true;
        }
    }
    return false;
}

bool forms_read_compact(Slice text, Stamp *stamp) {
    for (size_t i = 0; i < COUNT_OF(COMPACT_FORMS); i++) {
        Slice rest = text;
        Stamp read = {.day = 1};
        if (!take_form(&rest, COMPACT_FORMS[i], &read) || read.year < FIRST_COMPACT_YEAR ||
            read.year > LAST_COMPACT_YEAR || !forms_is_date(read.year, read.month, read.day)) {
            return false; /* each form starts with the one before */
        }
        if (rest.size == 0) {
            *stamp = read;
            return true;
        }
    }
    return false;
}
