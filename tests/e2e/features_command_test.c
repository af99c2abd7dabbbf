#include "tests/support/test_fleet.h"

TestSuite(features_command, .timeout = 120);

static void prepare(void) {
    test_fleet_new(1, "{'model':{'inputs':[{'name':'a,b','center':1,'scale':3},"
                      "{'name':'wind','levels':['N','E']}],"
                      "'targets':[{'name':'y','scale':2}],'features':{'kind':'linear'}}}");
    test_write("rows.csv", slice_of("y,wind,\"a,b\"\n5,E,2\nNA,N,4\n1,N,NA\n"));
}

#define HEADER "intercept,\"a,b\",wind=N,wind=E"

Test(features_command, writes_the_rows_that_a_fit_learns) {
    prepare();
    const char *design = shell_ok("meshfit features -c fleet.json rows.csv --targets");
    cr_expect_str_eq(design, HEADER ",y\n1,0.33333333333333331,0,1,2.5\n");
}

Test(features_command, writes_every_row_when_asked_or_when_there_is_no_target) {
    prepare();
    const char *design = shell_ok("meshfit features -c fleet.json - --all < rows.csv");
    cr_expect_str_eq(design, HEADER "\n1,0.33333333333333331,0,1\n1,1,1,0\n,,,\n");
    shell_ok("cut -d, -f2- rows.csv > inputs.csv");
    const char *without = shell_ok("meshfit features -c fleet.json inputs.csv");
    cr_expect_str_eq(without, design);
    cJSON *json = shell_json("meshfit features -c fleet.json rows.csv --all --json");
    cr_expect(
        cJSON_Compare(json,
                      test_json("{'columns':['intercept','a,b','wind=N','wind=E'],'rows':["
                                "[1,0.33333333333333331,0,1],[1,1,1,0],[null,null,null,null]]}"),
                      true));
}

Test(features_command, names_a_column_that_is_absent) {
    prepare();
    shell_ok("cut -d, -f1,2 rows.csv > short.csv");
    Outcome outcome = shell("meshfit features -c fleet.json short.csv");
    cr_expect_eq(outcome.status, 1);
    cr_expect_str_empty(outcome.out);
    ASSERT_CONTAINS(outcome.err, "a,b");
}
