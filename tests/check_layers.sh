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
refuse 'the agent core does no I/O' \
    'daemon/(io|node|coordinator)/|proto/base/file\.h|(unistd|fcntl|time)\.h|sys/' daemon/agent
for folder in daemon/agent/*/; do
    learner=$(basename "$folder")
    refuse "the $learner learner is seen only through its table" "daemon/agent/$learner/" \
        --exclude-dir="$learner" daemon
done
refuse 'io knows nothing of what it carries' 'daemon/(agent|node|coordinator)/' daemon/io
refuse 'the coordinator knows agents by their reports only' 'daemon/(agent|node)/' daemon/coordinator
refuse 'an agent works without the coordinator' 'daemon/coordinator/' daemon/node
refuse 'only daemon/io and the HTTP and supervisor files of the client name an I/O library' \
    'uv\.h|nng/|curl/|microhttpd\.h|mosquitto\.h' \
    --exclude-dir=io --exclude=http.c --exclude='supervisor*' proto daemon client

exit $status
