# shellcheck shell=bash
# What the scripts share. Sourcing this sets $root and $build.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build=$(realpath -m "${SHUNT_BUILD:-$root/build}")
export SHUNT_BUILD=$build PYTHONDONTWRITEBYTECODE=1

fail() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# Prints the comment that opens the calling script.
usage() {
    sed -n '/^# shellcheck /d; 2,/^[^#]/s/^# \?//p' "$0"
}

# install_packages LIST...: installs what is missing of scripts/packages/LIST.txt.
install_packages() {
    local list package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here, so the packages in scripts/packages are up to you." >&2
        return
    fi
    for list; do
        while read -r package; do
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
                missing+=("$package")
        done < <(grep '^[a-z0-9]' "$root/scripts/packages/$list.txt")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "there is no sudo: install these packages as root"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get -qq update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# configure [MESON OPTION]...: looks for dependencies afresh, since some may just have arrived.
configure() {
    local again=() log
    [[ -f $build/build.ninja ]] && again=(--reconfigure)
    log=$(meson setup "${again[@]}" "$@" "$build" "$root" 2>&1) && return
    echo "$log" >&2
    return 1
}

# Runs a command that may make network and mount namespaces. An ordinary user gets that right from
# a user namespace, and stays the same user.
exec_with_namespaces() {
    local unshare=(unshare --user --map-current-user --keep-caps)
    if ((EUID != 0)) && "${unshare[@]}" true; then
        exec "${unshare[@]}" "$@"
    fi
    exec "$@"
}
