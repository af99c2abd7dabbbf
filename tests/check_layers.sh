#!/bin/sh
# Includes run one way, and few files name the I/O libraries. docs/architecture.md has the picture.
set -eu

status=0

# refuse WHY PATTERN PATH...: no include under those paths may match.
refuse() {
    why=$1
    pattern=$2
    shift 2
    if grep -rnE --include='*.[ch]' --include='*.cc' "^#include [\"<]($pattern)" "$@"; then
        echo "$0: $why" >&2
        status=1
    fi
}

# The folders of proto, lowest first. Each uses only those before it.
earlier=
for layer in base features health fit rows model fleet shape wire; do
    if grep -rnE '^#include "proto/' "proto/$layer" | grep -vE "\"proto/($earlier$layer)/"; then
        echo "$0: proto/$layer uses a later layer" >&2
        status=1
    fi
    earlier="$earlier$layer|"
done
if find proto -mindepth 1 -maxdepth 1 | grep -vE "^proto/(${earlier%|})$"; then
    echo "$0: that is no layer of proto" >&2
    status=1
fi

refuse 'proto uses neither program' '(daemon|client|tests)/' proto
refuse 'shaping does no I/O and reads no clock' 'proto/base/(file|clock)\.h|(unistd|fcntl)\.h|sys/' proto/shape
refuse 'the client never uses the daemon' '(daemon|tests)/' client
refuse 'the daemon never uses the client' '(client|tests)/' daemon

# The agent's state machine, lowest first. Of sys/ it may use queue.h, which is only macros.
machine='daemon/core daemon/mesh daemon/learner daemon/agent'
# shellcheck disable=SC2086 # a list of folders
refuse 'the state machine does no I/O' \
    'daemon/(io|node|coordinator)/|proto/base/file\.h|(unistd|fcntl|time)\.h|sys/[^q]' $machine
# shellcheck disable=SC2086
if grep -rnE '\bclock_(now|seconds|sleep_ms)\(' $machine; then
    echo "$0: the state machine reads no clock" >&2
    status=1
fi
refuse 'the core uses nothing above it' 'daemon/(mesh|learner|agent)/' daemon/core
refuse 'a learner knows nothing of the agent that holds it' 'daemon/agent/' daemon/learner
# Through any chain of includes.
if ${CC:-cc} -MM -MG -I. daemon/mesh/*.c | tr ' ' '\n' | sort -u |
    grep -E '^(daemon/(learner|agent)/|proto/(features|health|fit|model|shape)/|proto/fleet/(fleet|recipe|report)\.h)'; then
    echo "$0: the mesh knows no model" >&2
    status=1
fi
refuse 'the inside of the mesh is its own' 'daemon/mesh/state\.h' --exclude-dir=mesh daemon
refuse 'the inside of a learner is its own' 'daemon/learner/(state|method)\.h' \
    --exclude-dir=learner daemon
for folder in daemon/learner/*/; do
    method=$(basename "$folder")
    refuse "the method $method is seen only through its table" "daemon/learner/$method/" \
        --exclude-dir="$method" daemon
done

refuse 'io knows nothing of what it carries' 'daemon/(core|mesh|learner|agent|node|coordinator)/' \
    daemon/io
refuse 'the coordinator knows agents by their reports only' 'daemon/(core|mesh|learner|agent|node)/' \
    daemon/coordinator
refuse 'an agent works without the coordinator' 'daemon/coordinator/' daemon/node
refuse 'only daemon/io and the HTTP and supervisor files of the client name an I/O library' \
    'uv\.h|nng/|curl/|microhttpd\.h|mosquitto\.h' \
    --exclude-dir=io --exclude=http.c --exclude='identify.*' --exclude='supervisor*' proto daemon client

exit $status
