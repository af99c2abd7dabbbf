/* What needs Docker is in tests/containers. */
#include "tests/support/test_fleet.h"

TestSuite(deploy, .timeout = 120);

static const char *fleet_on(const char *first, const char *second) {
    return test_format("{'coordinator': {'http': '%s:7400'},"
                       " 'agents': [{'id': 'a0', 'gossip': '%s:7401', 'http': '%s:7402'},"
                       "            {'id': '$A 0', 'gossip': '%s:7403', 'http': '%s:7404',"
                       "             'mqtt': {'broker': 'broker.example:1883', 'topics': ['#'],"
                       "                      'username': 'u', 'password_file': 'password'}}]}",
                       first, first, first, second, second);
}

Test(deploy, each_host_gets_only_its_own_secrets) {
    test_fleet_new(2, fleet_on("north.example", "south.example"));
    ASSERT_CONTAINS(shell("meshfit deploy compose -c fleet.json -o out").err, "password");
    shell_ok("echo hunter2 >password && meshfit deploy compose -c fleet.json -o out");
    cr_assert_str_eq(shell_ok("cd out && grep -rl hunter2 . | cut -d/ -f2"), "south.example\n");
    cr_assert_str_eq(shell_ok("cd out/north.example/secrets && echo *"),
                     "agent-a0.credentials ca.pem coordinator.credentials fleet.json\n");
    shell_ok("! cat fleet.secrets/*token | grep -rFf - out");
    cr_assert_str_eq(shell_ok("stat -c %%a out/north.example/secrets"), "700\n");
    ASSERT_CONTAINS(test_read("out/south.example/docker-compose.yml"), "\"--id\", \"$$A 0\"");
}

Test(deploy, follows_init_with_no_step_between) {
    test_write("a.csv", slice_of(test_rows(1, 100)));
    shell_ok("meshfit init a.csv --target y --count 8 --hosts a.example,b.example -o fleet.json");
    shell_ok("meshfit deploy compose -c fleet.json -o out");
    shell_ok("cmp secrets/hosts/agent-a1.credentials out/b.example/secrets/agent-a1.credentials");
    shell_ok("cd out/b.example/secrets && meshfitd agent -c fleet.json --id a1 --check");
    ASSERT_CONTAINS(test_read("out/b.example/docker-compose.yml"), "https://127.0.0.1");
}

Test(deploy, the_file_changes_only_when_a_secret_does) {
    static const char DEPLOY[] = "meshfit deploy swarm -c fleet.json >&2 && cat fleet.swarm/*.yml";
    test_fleet_new(2, NULL);
    const char *first = shell_ok("%s", DEPLOY);
    cr_assert_str_eq(shell_ok("%s", DEPLOY), first);
    shell_ok("meshfit keygen -c fleet.json --renew --agent a1");
    cr_assert_str_neq(shell_ok("%s", DEPLOY), first);
}

Test(deploy, refuses_what_could_not_work_or_would_do_harm) {
    test_fleet_new(2, fleet_on("127.0.0.1", "south.example"));
    ASSERT_CONTAINS(shell("meshfit deploy compose -c fleet.json").err, "on loopback, or none");
    test_fleet_new(2, NULL);
    test_write("docker-compose.yml", slice_of("mine"));
    ASSERT_CONTAINS(shell("meshfit deploy compose -c fleet.json -o .").err, "did not write it");
    cr_assert_str_eq(test_read("docker-compose.yml"), "mine");
    cr_assert_eq(shell("meshfit deploy compose -c fleet.json -o stack.yml").status, 2);
}
