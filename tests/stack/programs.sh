#!/usr/bin/env bash
# Installs the outside programs that the stack tests run, into one cache folder.
#
#   tests/stack/programs.sh [pi] [servers] [browser] [lint] [peers]    (default: the first three)
set -euo pipefail

modules=$(cd "$(dirname "${BASH_SOURCE[0]}")/servers" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/otel-pi-stack

fail() {
    echo "programs.sh: $*" >&2
    exit 1
}

need() {
    command -v "$1" >/dev/null || fail "$1 is needed but is not on PATH"
}

# once NAME KEY COMMAND...: runs COMMAND unless it last succeeded with the same KEY.
once() {
    local name=$1 key=$2 stamp=$cache/stamps/$1 began=$SECONDS
    shift 2
    if [[ -f $stamp && $(<"$stamp") == "$key" && -x $cache/bin/$name ]]; then
        return
    fi
    echo "installing $name" >&2
    rm -f "$stamp"
    "$@"
    echo "$key" >"$stamp"
    echo "installed $name in $((SECONDS - began)) s" >&2
}

# from_debian PROGRAM PACKAGE
from_debian() {
    [[ -x $cache/bin/$1 ]] && return
    if ! command -v "$1" >/dev/null; then
        need apt-get
        local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
        ((EUID == 0)) || apt=(sudo "${apt[@]}")
        "${apt[@]}" update
        "${apt[@]}" install -y --no-install-recommends "$2"
    fi
    ln -sf "$(command -v "$1")" "$cache/bin/$1"
}

# from_conda PROGRAM FOLDER PACKAGE
from_conda() {
    need micromamba
    rm -rf "${cache:?}/$2"
    micromamba create -q -y -p "$cache/$2" --override-channels -c conda-forge "$3"
    ln -sf "$cache/$2/bin/$1" "$cache/bin/$1"
}

# from_npm FOLDER PACKAGE...
from_npm() {
    PATH=$cache/node/bin:$PATH npm install --prefix "$cache/$1" \
        --no-audit --no-fund --no-package-lock --save-exact "${@:2}"
}

install_node() {
    once node nodejs=24 from_conda node node nodejs=24
}

install_pi() {
    from_npm npm "$@"
    ln -sf "$cache/npm/node_modules/.bin/pi" "$cache/bin/pi"
}

# install_into FOLDER NAME PROGRAM PACKAGE...
install_into() {
    from_npm "$1" "${@:4}"
    ln -sf "$cache/$1/node_modules/.bin/$3" "$cache/bin/$2"
}

# install_peer PROGRAM PACKAGE VERSION
install_peer() {
    from_npm peers "$2@$3"
    install -m 755 "$cache/peers/node_modules/$2/bin/$1" "$cache/bin/$1"
}

# Alertmanager embeds a web UI that its Go module leaves out. The tests use only its API.
add_alertmanager_ui() {
    local module=github.com/prometheus/alertmanager
    go mod download "$module"
    cp -R "$(go list -m -f '{{.Dir}}' "$module")" upstream
    chmod -R u+w upstream
    mkdir -p upstream/ui/app/dist
    echo "Built without the web UI." | gzip >upstream/ui/app/dist/index.html.gz
    go mod edit -replace "$module=./upstream"
}

# build MODULE: builds in a copy, so that nothing changes the module's files.
build() (
    need go
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cp "$modules/$1"/* "$work"
    cd "$work"
    [[ $1 != alertmanager ]] || add_alertmanager_ui
    # Debug information costs build time and half of each program's size.
    GOBIN=$work/bin CGO_ENABLED=0 go install -ldflags='-s -w' -gcflags=all=-dwarf=false tool
    # Moving replaces a link to Debian's promtool, where copying would write through it.
    mv -f bin/* "$cache/bin/"
)

group_pi() {
    local packages=(
        @earendil-works/pi-coding-agent@1.11.0
        pi-subagents@0.88.1
        @tintinweb/pi-subagents@0.19.0
    )
    install_node
    once pi "${packages[*]}" install_pi "${packages[@]}"
    once oldest-pi 0.87.0 install_into oldest oldest-pi pi @earendil-works/pi-coding-agent@0.87.0
    from_debian promtool prometheus
    from_debian tmux tmux
}

group_lint() {
    group_pi
    once tsc 7.1.2 install_into lint tsc tsc typescript@7.1.2 @types/node@24.19.3
    once biome 2.6.12 install_into lint biome biome @biomejs/biome@2.6.12
}

group_peers() {
    install_node
    once ccusage 20.0.24 install_peer ccusage @ccusage/ccusage-linux-x64 20.0.24
    once tokscale 4.17.0 install_peer tokscale @tokscale/cli-linux-x64-gnu 4.17.0
}

group_servers() {
    local module
    for module in prometheus alertmanager otelcol jaeger; do
        once "$module" "$(cat "$modules/$module"/* | sha256sum)" build "$module"
    done
    from_debian victoria-metrics victoria-metrics
    from_debian openssl openssl
    once actionlint 1 from_conda actionlint actionlint actionlint=1
    once docker-compose 5 from_conda docker-compose compose docker-compose=5
}

# Grafana's own packages draw the boards. They declare peers that are not needed here.
install_boards() {
    from_npm boards --ignore-scripts --legacy-peer-deps "$@"
    ln -sf "$cache/boards/node_modules/.bin/esbuild" "$cache/bin/esbuild"
}

group_browser() {
    local packages=(
        @grafana/{data,e2e-selectors,i18n,prometheus,runtime,schema,ui}@13.2.3 @grafana/scenes@8.13.6
        react{,-dom}@19.3.1 react-router-dom@6.30.1 esbuild@0.28.2
    )
    install_node
    once esbuild "${packages[*]}" install_boards "${packages[@]}"
    from_debian chromium chromium
    from_debian chromedriver chromium-driver
}

(($#)) || set -- pi servers browser
for group; do
    declare -F "group_$group" >/dev/null || fail "no group '$group': choose from pi, servers, browser, lint, peers"
done

mkdir -p "$cache/bin" "$cache/stamps"
for group; do
    "group_$group"
done
echo "$cache/bin"
