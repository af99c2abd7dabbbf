/* A fleet of real daemons on the test's own address, described by fleet.json in its folder. */
#pragma once

#include "tests/support/harness.h"

enum { TEST_FLEET_MAX_AGENTS = 64 };

typedef struct {
    size_t count;
    Process *coordinator;
    Process *agents[TEST_FLEET_MAX_AGENTS];
} TestFleet;

/* Writes fleet.json for agents a0, a1, ... `overrides` is an object, written with ' for ", whose
 * keys replace the defaults: inputs x1 and x2, target y, 16 Fourier features beside linear terms,
 * `exact` with a ridge of 0.001, and a ring. */
TestFleet test_fleet_new(size_t count, const char *overrides);
/* Each returns once the daemon accepts connections. */
void test_fleet_start_agent(TestFleet *fleet, size_t agent);
void test_fleet_start_coordinator(TestFleet *fleet);
void test_fleet_start(TestFleet *fleet);
/* Stops what still runs with SIGTERM, and requires exit code 0, which also reports leaks. */
void test_fleet_stop(TestFleet *fleet);

/* The coordinator has port 7400, and agent i has 7401 + 3i for gossip, then HTTP, then its feed. */
unsigned agent_gossip_port(size_t agent);
unsigned agent_http_port(size_t agent);
unsigned agent_feed_port(size_t agent);
const char *agent_url(size_t agent, const char *path);
const char *coordinator_url(const char *path);
/* A socket connected to that port of the test's address, or -1. */
int port_connect(unsigned port);
bool port_is_open(unsigned port);

/* CSV with the header x1,x2,y, where y = sin(x1) + x2 / 2 plus noise of deviation 0.1. */
const char *test_rows(uint64_t seed, size_t count);
