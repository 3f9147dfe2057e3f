#!/bin/sh
# The programs that the tests drive. As root on Debian, those that are missing come from its packages.
# Elsewhere Chromium is the system's or Playwright's own, and a test whose program is missing skips.
set -eu
python=$1
has_chromium() { "$python" -c 'from benchmarks.harness import find_system_chromium; raise SystemExit(not find_system_chromium())'; }
if [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    missing=
    has_chromium || missing="chromium-headless-shell fonts-noto-cjk"
    for pair in nginx:nginx-light soffice:libreoffice-calc-nogui zbarimg:zbar-tools; do
        command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
    done
    if [ -n "$missing" ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
    fi
else
    has_chromium || "$python" -m playwright install chromium
fi
