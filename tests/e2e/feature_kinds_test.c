/* The example fleets of conf/fleets, as real daemons under both methods. */
#include "proto/base/file.h"
#include "tests/support/test_fleet.h"

TestSuite(feature_kinds, .timeout = 120);

enum { AGENTS = 3 };

/* The test error of one agent, once the fleet has learned 3,000 rows of each object. */
static double learn(const char *kind, const char *learning) {
    Error error;
    cJSON *example = file_read_json(test_format("conf/fleets/%s.json", kind), 1 << 20, &error);
    cr_assert_not_null(test_own_json(example), "%s", error.message);
    Buffer model = {0};
    json_print(json_get(example, "model"), false, &model);
    TestFleet fleet =
        test_fleet_new(AGENTS, test_format("{'model':%s,'learning':%s}", model.data, learning));
    buffer_free(&model);
    test_fleet_start(&fleet);
    shell_ok("meshfit simulate -c fleet.json --rows 3000 --speed 0.5");
    shell_ok("meshfit wait -c fleet.json --timeout 60");
    shell_ok("meshfit simulate --seed 2 --speed 0.5 --noise 0 > test.csv");
    cJSON *score = shell_json("meshfit score -c fleet.json --agent a1 test.csv --json");
    test_fleet_stop(&fleet);
    return json_get_number(score, "rmse");
}

static const char EXACT[] = "{'method':'exact','penalty':{'kind':'ridge','lambda':0.01}}";
static const char CONSENSUS[] = "{'method':'consensus','schedule':'live','tick_ms':10}";

/* On these rows the mean has an error of 0.59, and the best linear fit one of 0.43. */
#define LEARNS(kind, method, limit)              \
    Test(feature_kinds, kind##_under_##method) { \
        double rmse = learn(#kind, method);      \
        cr_expect_lt(rmse, limit);               \
        cr_log_info("test error %g", rmse);      \
    }

LEARNS(fourier, EXACT, 0.05)
LEARNS(elm, EXACT, 0.05)
LEARNS(layers, EXACT, 0.1)
LEARNS(linear, EXACT, 0.45)
LEARNS(fourier, CONSENSUS, 0.4)
LEARNS(elm, CONSENSUS, 0.4)
LEARNS(layers, CONSENSUS, 0.4)
LEARNS(linear, CONSENSUS, 0.55)
