# shellcheck shell=bash
# Set-up shared by scripts/quickstart, scripts/test and bench/run, which source it.

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # for those who source this
BUILDS=${GPUTALLY_BUILDS:-$REPO}
# The distribution's, since that is the one that its packages install modules for.
PYTHON=/usr/bin/python3
PATH=$PATH:/usr/sbin:/sbin

# group  how to tell it is there  Debian's packages  the RHEL family's
PARTS='
build  program:cc              gcc                   gcc
build  header:stdio.h          libc6-dev             glibc-devel
build  program:make            make                  make
build  program:awk             mawk                  gawk
build  program:cmake           cmake                 cmake
build  program:pkg-config      pkg-config            pkgconf-pkg-config
build  library:libevent_extra  libevent-dev          libevent-devel
build  library:jansson         libjansson-dev        jansson-devel
build  library:sqlite3         libsqlite3-dev        sqlite-devel
build  library:inih            libinih-dev           inih-devel
build  library:munge           libmunge-dev          munge-devel
build  library:libpq           libpq-dev             libpq-devel
build  library:ncursesw        libncurses-dev        ncurses-devel
check  library:cmocka          libcmocka-dev         libcmocka-devel
check  module:sys              python3               python3
unit   runtime:libasan.so      gcc                   libasan
unit   runtime:libubsan.so     gcc                   libubsan
e2e    module:pytest           python3-pytest        python3-pytest
e2e    module:xdist            python3-pytest-xdist  python3-pytest-xdist
e2e    program:curl            curl                  curl
e2e    program:slurmctld       slurmctld             slurm-slurmctld
e2e    program:slurmd          slurmd                slurm-slurmd
e2e    program:slurmdbd        slurmdbd              slurm-slurmdbd
e2e    program:mariadbd        mariadb-server-core   mariadb-server
e2e    program:mariadb         mariadb-client-core   mariadb
e2e    program:sbatch          slurm-client          slurm
e2e    program:munged          munge                 munge
e2e    program:promtool        prometheus            golang-github-prometheus
e2e    file:initdb             postgresql            postgresql-server
e2e    program:ip              iproute2              iproute
e2e    program:hostname        hostname              hostname
e2e    program:mount           mount                 util-linux
e2e    program:setpriv         util-linux            util-linux
e2e    program:ps              procps                procps-ng
e2e    program:tmux            tmux                  tmux
e2e    program:mandoc          mandoc                mandoc
e2e    program:zsh             zsh                   zsh
e2e    path:/usr/share/bash-completion/bash_completion bash-completion bash-completion
e2e    program:patchelf        patchelf              patchelf
e2e    program:chromium        chromium              chromium
e2e    program:chromedriver    chromium-driver       chromedriver
e2e    module:selenium         python3-selenium      python3-selenium
e2e    program:nginx           nginx-light           nginx
e2e    program:openssl         openssl               openssl
lint   program:tsc             node-typescript       typescript
lint   program:eslint          eslint                nodejs-eslint
fuzz   program:clang           clang                 clang
fuzz   sanitizer:fuzzer        libclang-rt-14-dev    compiler-rt
deb    program:dh              debhelper             debhelper
deb    program:g++             build-essential       gcc-c++
rpm    program:rpmbuild        rpm                   rpm-build
rpm    program:file            file                  file
tarball program:patchelf       patchelf              patchelf
tarball program:tclsh          tcl                   tcl
tarball program:dpkg-source    dpkg-dev              dpkg-dev
packages program:lintian       lintian               lintian
e2e    program:dh              debhelper             debhelper
e2e    program:g++             build-essential       gcc-c++
e2e    program:debootstrap     debootstrap           debootstrap
e2e    program:mke2fs          e2fsprogs             e2fsprogs
e2e    program:qemu-system-x86_64 qemu-system-x86    qemu-kvm
e2e    program:systemd-analyze systemd               systemd
mingw  program:cmake           cmake                 cmake
mingw  program:make            make                  make
mingw  program:pkg-config      pkg-config            pkgconf-pkg-config
mingw  program:dpkg-source     dpkg-dev              dpkg-dev
mingw  program:x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32 mingw64-gcc
e2e    program:x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32 mingw64-gcc
lint   program:x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32 mingw64-gcc
e2e    program:/usr/lib/wine/wine64   wine64                     wine-core
lint   program:clang-format    clang-format          clang-tools-extra
lint   program:clang-tidy      clang-tidy            clang-tools-extra
lint   program:shellcheck      shellcheck            ShellCheck
lint   module:flake8           python3-flake8        python3-flake8
lint   module:mypy             python3-mypy          python3-mypy
lint   module:pytest           python3-pytest        python3-pytest
'

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

have() {
    local name=${1#*:}

    case $1 in
    program:*) command -v "$name" ;;
    file:*) command -v "$name" || compgen -G "/usr/lib/*/*/bin/$name" ;;
    path:*) test -e "$name" ;;
    header:*) echo "#include <$name>" | cc -E - ;;
    library:*) pkg-config --exists "$name" ;;
    runtime:*) echo 'int main(void) { return 0; }' | cc -x c - -o /dev/null "-l:$name" ;;
    sanitizer:*) clang "-fsanitize=$name" -x c - -o /dev/null <<<'int LLVMFuzzerTestOneInput;' ;;
    module:*) "$PYTHON" -c "import $name" ;;
    esac >/dev/null 2>&1
}

missing_packages() {
    local group probe debian rhel

    while read -r group probe debian rhel; do
        [[ -n $group && " $* " == *" $group "* ]] || continue
        have "$probe" && continue
        if have program:apt-get; then echo "$debian"; else echo "$rhel"; fi
    done <<<"$PARTS" | sort -u
}

# Debian starts and enables the services that it installs; we only want their programs.
install_with_apt() (
    policy=/usr/sbin/policy-rc.d
    installed() {
        dpkg-query -W -f '${db:Status-Status} ${binary:Package}\n' | sed -n 's/^installed //p'
    }

    if [[ ! -e $policy ]]; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy" && chmod 755 "$policy"
    fi
    before=$(installed)
    export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt-get -qq update
    # A CI machine is thrown away, so there dpkg need not wait for the disk.
    apt-get -qq -o DPkg::Lock::Timeout=300 ${CI:+-o DPkg::Options::=--force-unsafe-io} install \
        --no-install-recommends "$@" >/dev/null
    installed | grep -vxF "$before" | xargs -r dpkg -L | while read -r file; do
        case $file in
        /etc/init.d/*) update-rc.d "${file##*/}" disable ;;
        */systemd/system/*.service) systemctl disable "${file##*/}" ;;
        esac
    done >/dev/null 2>&1
)

# The extra repositories are turned to only for what the usual ones lack, and CRB, which was
# PowerTools, only for this one command.
install_with_dnf() {
    local dnf package absent=() extra
    local options=(-q -y --setopt=install_weak_deps=False --setopt=strict=0)

    dnf=$(command -v dnf || command -v yum)
    "$dnf" "${options[@]}" install "$@"
    for package; do
        rpm -q --whatprovides "$package" >/dev/null || absent+=("$package")
    done
    ((${#absent[@]})) || return 0
    rpm -q epel-release >/dev/null || "$dnf" "${options[@]}" install epel-release ||
        echo "EPEL could not be enabled; see https://docs.fedoraproject.org/en-US/epel/" >&2
    for extra in $("$dnf" -q repolist all | awk '{ print $1 }' |
        grep -iE '^(crb|powertools|codeready-builder-.*[0-9e]-rpms|ol[0-9]+_codeready_builder)$' |
        grep -vE 'debug|source|eus'); do
        options+=("--enablerepo=$extra")
    done
    "$dnf" "${options[@]}" install "${absent[@]}"
}

can_sudo() {
    have program:sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}

# Installs what these groups lack. Fails, naming the packages, if some are still missing.
provide() {
    local installer='' packages

    mapfile -t packages < <(missing_packages "$@")
    ((${#packages[@]})) || return 0
    if have program:apt-get; then
        installer=install_with_apt
    elif have program:dnf || have program:yum; then
        installer=install_with_dnf
    fi
    if [[ -z $installer ]]; then
        say "neither apt nor dnf is here, so nothing can be installed"
    elif ((EUID == 0)); then
        say "installing ${packages[*]}"
        "$installer" "${packages[@]}"
    elif say "to install: ${packages[*]}" && can_sudo; then
        sudo bash -c "$(declare -f "$installer"); $installer \"\$@\"" - "${packages[@]}"
    else
        say "without root or sudo, nothing can be installed"
    fi
    hash -r
    mapfile -t packages < <(missing_packages "$@")
    ((${#packages[@]} == 0)) || ! say "still missing: ${packages[*]}"
}

# [BUILD_TARGET=NAME] build FOLDER [CMAKE_OPTION...]: quiet unless it fails.
build() {
    local folder=$1 log=$1/build.log

    shift
    mkdir -p "$folder" || return
    say "building in $folder"
    {
        cmake -S "$REPO" -B "$folder" -DCMAKE_RULE_MESSAGES=OFF "$@" &&
            cmake --build "$folder" --target "${BUILD_TARGET:-all}" --parallel "$(nproc)"
    } >"$log" 2>&1 && return
    grep -vE '^\[ *[0-9]+%\]' "$log" | tail -n 60 >&2
    say "the build failed; its log is $log"
    return 1
}

# Under /tmp whatever TMPDIR says: other users must reach it, and a socket's path must be short.
make_scratch() {
    mktemp -d /tmp/gputally.XXXXXX
}
