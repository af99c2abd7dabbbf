#include "proto/shape/scaling.h"

#include "proto/base/memory.h"
#include "proto/rows/row_counts.h"

#include <math.h>
#include <stdlib.h>

/* An input that moves by less of its scale than this hardly moves a feature. */
static const double SMALLEST_SPREAD = 0.01;

void scaling_advise(const ModelSpec *spec, const Sample *sample, cJSON *warnings) {
    for (size_t i = 0; i < spec->input_count && sample->total_rows > 1; i++) {
        const ColumnSpec *input = &spec->inputs[i];
        double mean = sample->moments[i].mean;
        double deviation = sqrt(sample->moments[i].squares / (double)sample->total_rows);
        if (input->level_count > 0 || input->derive != DERIVE_NONE ||
            input->transform != TRANSFORM_NONE || deviation == 0) {
            continue;
        }
        double center = spec->intercept ? mean : 0;
        double scale = hypot(deviation, mean - center);
        bool is_far = hypot(deviation, mean - input->center) > ROW_COUNTS_FAR_SCALES * input->scale;
        if (is_far || scale < SMALLEST_SPREAD * input->scale) {
            char *text = mem_printf("%s needs `center` and `scale` to suit its rows, such as %.6g "
                                    "and %.3g in place of %g and %g; meshfit init writes them",
                                    input->name, center, scale, input->center, input->scale);
            cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
            free(text);
        }
    }
}
