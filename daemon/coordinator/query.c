#include "daemon/coordinator/query.h"

#include "proto/base/text.h"

#include <math.h>

bool query_flag(const HttpRequest *request, const char *name, bool *value, Error *error) {
    static const char *const spellings[] = {"false", "0", "true", "1", "", NULL};
    const char *text = http_query(request, name);
    if (text == NULL) {
        return true;
    }
    unsigned index = text_find(spellings, text);
    *value = index >= 2;
    return spellings[index] != NULL ||
           error_set(error, ERROR_MALFORMED, "%s: expected true or false", name);
}

bool query_amount(const HttpRequest *request, const char *name, double *value, Error *error) {
    const char *text = http_query(request, name);
    if (text == NULL) {
        return true;
    }
    cJSON *number = json_parse(slice_of(text), error);
    *value = cJSON_GetNumberValue(number);
    cJSON_Delete(number);
    return (isfinite(*value) && *value >= 0) ||
           error_set(error, ERROR_MALFORMED, "%s: expected a number that is not negative", name);
}
