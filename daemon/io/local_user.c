#include "daemon/io/local_user.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A closed socket has no inode, and the kernel may then report root as its owner. */
static uid_t owner_of(unsigned long uid, bool has_inode) {
    return uid != 0 || has_inode ? (uid_t)uid : LOCAL_USER_UNKNOWN;
}

/* Returns the family. */
static int put_host(const char *host, uint32_t words[4]) {
    static const char MAPPED[] = "::ffff:";
    const char *ipv4 = strncmp(host, MAPPED, strlen(MAPPED)) == 0 ? host + strlen(MAPPED) : host;
    if (inet_pton(AF_INET, ipv4, words) == 1) {
        return AF_INET;
    }
    inet_pton(AF_INET6, host, words);
    return AF_INET6;
}

static uid_t ask_kernel(int netlink, const struct inet_diag_req_v2 *wanted) {
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } question = {{sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0}, *wanted};
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer;
    /* In place of a connection that is gone, the kernel gives a listener on the same port. */
    bool is_found = send(netlink, &question, sizeof question, 0) == sizeof question &&
                    recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                    answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                    answer.body.id.idiag_dport == wanted->id.idiag_dport;
    return is_found ? owner_of(answer.body.idiag_uid, answer.body.idiag_inode != 0)
                    : LOCAL_USER_UNKNOWN;
}

/* Slower by far, since the kernel prints every socket. */
static uid_t search_table(const struct inet_diag_req_v2 *wanted) {
    enum { UID_FIELD = 4, INODE_FIELD = 6, LINE_BYTES = 256 };
    bool is_ipv4 = wanted->sdiag_family == AF_INET;
    const struct inet_diag_sockid *id = &wanted->id;
    const uint32_t *hosts[] = {id->idiag_src, id->idiag_dst};
    const uint16_t ports[] = {ntohs(id->idiag_sport), ntohs(id->idiag_dport)};
    Buffer ends = {0};
    buffer_append_text(&ends, ": ");
    for (size_t end = 0; end < 2; end++) {
        for (size_t word = 0; word < (is_ipv4 ? 1 : 4); word++) {
            buffer_printf(&ends, "%08X", hosts[end][word]);
        }
        buffer_printf(&ends, ":%04X ", ports[end]);
    }
    uid_t user = LOCAL_USER_UNKNOWN;
    FILE *table = fopen(is_ipv4 ? "/proc/net/tcp" : "/proc/net/tcp6", "re");
    for (char line[LINE_BYTES]; table && fgets(line, sizeof line, table);) {
        char *rest = strstr(line, ends.data);
        unsigned long fields[INODE_FIELD + 1] = {0};
        rest = rest ? rest + ends.size : NULL;
        for (size_t i = 0; rest && i <= INODE_FIELD; i++) {
            const char *field = strtok_r(NULL, " ", &rest);
            fields[i] = field ? strtoul(field, NULL, 10) : 0;
        }
        if (rest) {
            user = owner_of(fields[UID_FIELD], fields[INODE_FIELD] != 0);
            break;
        }
    }
    if (table) {
        fclose(table);
    }
    buffer_free(&ends);
    return user;
}

uid_t local_user_at(const Address *own, const Address *other) {
    struct inet_diag_req_v2 wanted = {
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = UINT32_MAX,
        .id = {.idiag_sport = htons(own->port),
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    wanted.sdiag_family = (uint8_t)put_host(own->host, wanted.id.idiag_src);
    if (other) {
        wanted.id.idiag_dport = htons(other->port);
        put_host(other->host, wanted.id.idiag_dst);
    }
    int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (netlink < 0) { /* as under qemu-user, and on kernels built without it */
        return search_table(&wanted);
    }
    uid_t user = ask_kernel(netlink, &wanted);
    close(netlink);
    return user;
}
