#include "proto/base/scan.h"
#include "proto/rows/formats/csv.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

TestSuite(csv_split, .timeout = 120);

static bool check_cell(const char *cell, size_t size, Fields *fields) {
    char line[] = "1,................";
    memcpy(line + 2, cell, size);
    line[2 + size] = ',';
    if (csv_split(slice_of(line), ',', fields) || fields->count != 3 ||
        !slice_equal(fields->cells[1], (Slice){cell, size})) {
        return false;
    }
    char *end = NULL;
    double wanted = strtod(cell, &end);
    double got = fields->numbers[1];
    if (size == 0 || size > 7 || end != cell + size) {
        return isnan(got);
    }
    return got == wanted && !signbit(got) == !signbit(wanted);
}

/* The letters are those of numbers, their neighbours in ASCII, and one that carries in a sum. */
Test(csv_split, reads_every_short_number_as_strtod_does_and_nothing_else) {
    static const char LETTERS[] = "09.-/:\xB9";
    const size_t base = strlen(LETTERS);
    Fields fields = {0};
    check_cell("", 0, &fields);
    for (size_t size = 0, count = 1; size <= 8; size++, count *= base) {
        for (size_t code = 0; code < count; code += size < 7 ? 1 : 11) {
            char cell[9] = "";
            for (size_t i = 0, rest = code; i < size; i++, rest /= base) {
                cell[i] = LETTERS[rest % base];
            }
            if (!check_cell(cell, size, &fields)) {
                cr_assert_fail("%s", cell);
            }
        }
    }
    cr_assert(check_cell("1234567", 7, &fields) && check_cell("-87.654", 7, &fields));
    fields_free(&fields);
}

Test(csv_split, counts_a_byte_in_text_of_any_length) {
    char text[100];
    for (size_t i = 0; i < sizeof text; i++) {
        text[i] = i % 3 ? 'a' : '"';
    }
    for (size_t size = 0; size <= sizeof text; size++) {
        cr_assert_eq(scan_count((Slice){text, size}, '"'), (size + 2) / 3);
    }
}
