# shellcheck shell=bash
# Shared by the scripts of this folder, which source it.

# shellcheck source=scripts/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

# What is fetched is kept here, as the tests' parts are.
CACHE=${GPUTALLY_PARTS:-$REPO/build-parts}
# shellcheck disable=SC2034 # for those who source this
VERSION=$(sed -n 's/^project(gputally VERSION \([0-9.]*\).*/\1/p' "$REPO/CMakeLists.txt")

die() {
    say "$@"
    exit 1
}

# quietly LOG COMMAND...: shows the log's end only if the command fails.
quietly() {
    "${@:2}" >"$1" 2>&1 && return
    tail -n 40 "$1" >&2
    die "$2 failed; its log is $1"
}

# Prints the address of the Debian mirror that this machine uses.
debian_mirror() {
    # shellcheck disable=SC2016 # apt's own variable
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$' ||
        die "apt knows no Debian mirror"
}

debian_release() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# debian_source PACKAGE FOLDER: the source of this release's package with its fixes, checked by apt.
# The machine's own package lists are left alone.
debian_source() (
    apt=$CACHE/debian-sources
    get=(apt-get -q -c "$apt/apt.conf")

    if [[ ! -e $apt/updated ]]; then
        mkdir -p "$apt"/{lists/partial,empty}
        echo "deb-src $(debian_mirror) $(debian_release) main" >"$apt/sources.list"
        cat >"$apt/apt.conf" <<END
#clear APT::Update;
Dir::Etc::sourcelist "$apt/sources.list"; Dir::Etc::sourceparts "$apt/empty";
Dir::State::lists "$apt/lists"; Dir::Cache "$apt"; APT::Sandbox::User "$(id -un)";
END
        quietly "$apt/log" "${get[@]}" update
    fi
    cd "$apt" && quietly "$apt/log" "${get[@]}" source --download-only --only-source "$1"
    touch "$apt/updated"
    rm -rf "$2" && mkdir -p "$(dirname "$2")" &&
        quietly "$apt/log" dpkg-source --no-copy -x "$1"_*.dsc "$2"
)

# copy_sources FOLDER: as FOLDER/gputally-VERSION.
copy_sources() {
    rm -rf "$1/gputally-$VERSION" && mkdir -p "$1/gputally-$VERSION"
    tar -C "$REPO" --anchored --exclude='./build*' --exclude=./.git --no-anchored \
        --exclude=__pycache__ --exclude='.*_cache' -cf - . | tar -C "$1/gputally-$VERSION" -xf -
}

# describe_library PREFIX NAME VERSION ARCHIVE HEADERS: tells pkg-config of it. ARCHIVE may be empty.
describe_library() {
    mkdir -p "$1/lib/pkgconfig"
    cat >"$1/lib/pkgconfig/$2.pc" <<END
Name: $2
Description: static
Version: $3
Cflags: -I$5
Libs: ${4:+-L$1/lib -l$4}
END
}

# build_jansson PREFIX COMPILER [FLAG...], unless it is there. Its own configuring takes several
# times as long as compiling it, and with GCC every answer is yes.
build_jansson() (
    [[ -e $1/LICENSE-jansson ]] && return
    debian_source jansson "$1/jansson"
    mkdir -p "$1/include" && cd "$1/jansson/src" && cp jansson.h "$1/include" || exit
    : >jansson_private_config.h
    sed 's/@json_inline@/inline/; s/@json_have_[a-z_]*@/1/' jansson_config.h.in |
        tee jansson_config.h >"$1/include/jansson_config.h"
    describe_library "$1" jansson "$(sed -n 's/^#define JANSSON_VERSION "\(.*\)"/\1/p' jansson.h)" \
        jansson "$1/include"
    quietly "$1/log" "$2" -Os -c -I. -DHAVE_STDINT_H -DHAVE_UNISTD_H -DHAVE_ATOMIC_BUILTINS \
        "${@:3}" ./*.c
    "$2-ar" rcs "$1/lib/libjansson.a" ./*.o
    cp ../LICENSE "$1/LICENSE-jansson"
)
