/* Numbers and times. The input is up to six cells, separated by |. */
#include "proto/base/cell.h"
#include "proto/base/names.h"
#include "proto/rows/formats/csv.h"
#include "proto/rows/formats/csv_write.h"
#include "proto/rows/time/timestamp.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_cell(Slice cell) {
    static const char MARKS[] = {0, '.', ',', DECIMAL_MIXED};
    for (size_t i = 0; i < sizeof MARKS; i++) {
        double value = 0;
        if (cell_read(cell, MARKS[i], &value) == CELL_NUMBER && !isfinite(value)) {
            abort();
        }
        if ((cell_read_spelled(cell, MARKS[i], "W", &value) == CELL_NUMBER ||
             cell_unit(cell, MARKS[i], &value).size > 0) &&
            !isfinite(value)) {
            abort();
        }
    }
    char quoted[CELL_QUOTE_SIZE];
    cell_same_name(cell, slice_of(cell_quote(cell, quoted)));
    timestamp_kind(cell);
    name_has_prefix(cell, slice_of("x1"));
    Buffer written = {0};
    Fields fields = {0};
    csv_write_exact(&written, cell);
    if (csv_split(buffer_slice(&written), ',', &fields) || fields.count != 1 ||
        !slice_equal(fields.cells[0], cell_trim(cell))) {
        abort();
    }
    fields_free(&fields);
    buffer_free(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Slice cells[SPEC_MAX_TIME_COLUMNS];
    size_t count = 0;
    for (size_t at = 0; at < size && count < SPEC_MAX_TIME_COLUMNS; count++) {
        const uint8_t *bar = memchr(data + at, '|', size - at);
        cells[count] =
            (Slice){(const char *)data + at, bar ? (size_t)(bar - data) - at : size - at};
        check_cell(cells[count]);
        at += cells[count].size + 1;
    }
    for (TimeUnit unit = TIME_AUTO; count > 0 && unit <= TIME_DAYS; unit++) {
        TimeSpec spec = {.unit = unit};
        double time_s = 0;
        if (!timestamp_read(cells, count, &spec, unit % 4, &time_s) &&
            !isfinite(timestamp_derive(DERIVE_WEEKDAY_SIN, timestamp_moment(time_s, &spec)))) {
            abort();
        }
    }
    return 0;
}
