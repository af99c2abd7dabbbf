#include "client/local/ports.h"

#include <criterion/criterion.h>
#include <netinet/in.h>
#include <unistd.h>

TestSuite(local_ports, .timeout = 120);

Test(local_ports, a_reserved_port_is_not_given_out_again_but_can_be_listened_on) {
    enum { COUNT = 300 };
    Address addresses[COUNT];
    int holders[COUNT];
    Error error;
    for (size_t i = 0; i < COUNT; i++) {
        holders[i] = port_reserve(&addresses[i], &error);
        cr_assert_geq(holders[i], 0);
        for (size_t j = 0; j < i; j++) {
            cr_assert_neq(addresses[i].port, addresses[j].port);
        }
    }
    cr_assert_not(port_is_listening(&addresses[0]));
    int server = socket(AF_INET, SOCK_STREAM, 0);
    int on = 1;
    struct sockaddr_in at = {AF_INET, htons(addresses[0].port), {htonl(INADDR_LOOPBACK)}, {0}};
    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    cr_assert_eq(bind(server, (struct sockaddr *)&at, sizeof at), 0);
    cr_assert_eq(listen(server, 1), 0);
    cr_assert(port_is_listening(&addresses[0]));
    close(server);
    for (size_t i = 0; i < COUNT; i++) {
        close(holders[i]);
    }
}
