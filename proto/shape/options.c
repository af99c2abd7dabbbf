#include "proto/shape/options.h"

#include "proto/base/memory.h"

#include <stdlib.h>

void init_options_free(InitOptions *options) {
    NameList *lists[] = {&options->targets,      &options->inputs, &options->ignored,
                         &options->categorical,  &options->fills,  &options->missing,
                         &options->time_columns, &options->lagged};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        name_list_free(lists[i]);
    }
    free(options->series.column);
}
