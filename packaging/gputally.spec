# For RHEL 8 and later with EPEL, and Fedora. It needs none of their macros, so that any rpmbuild
# can build it: packaging/build-rpm.
Name:           gputally
Version:        0.2.0
Release:        1%{?dist}
Summary:        Who held each GPU, who used it, and who is waiting
License:        Apache-2.0 AND MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  cmake >= 3.13
BuildRequires:  gawk
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(jansson) >= 2.11
BuildRequires:  pkgconfig(libevent) >= 2.1.8
BuildRequires:  pkgconfig(libpq)
BuildRequires:  pkgconfig(munge)
BuildRequires:  pkgconfig(ncursesw)
BuildRequires:  pkgconfig(sqlite3) >= 3.26
Requires(pre):  /usr/sbin/useradd
Suggests:       munge-libs

# The simulator's libraries must never pass for NVIDIA's.
%global __provides_exclude_from ^%{_prefix}/lib/gputally/sim/

%description
gputally keeps the books on a cluster's GPUs, beside the scheduler that the site
already runs. This is the command line, with the hooks that schedulers call.

%package node
Summary:        gputally's daemon for a GPU node
Requires:       %{name} = %{version}-%{release}
Suggests:       munge

%description node
gputallyd measures the node's GPUs, books their use to jobs, and grants leases.

%package hub
Summary:        gputally's hub for a cluster
Requires:       %{name} = %{version}-%{release}
Requires(pre):  /usr/sbin/useradd
Recommends:     munge
Provides:       bundled(js-uplot)

%description hub
gputally-hub pulls the nodes' ledgers into one, serves the web page and the
metrics, and applies the site's policy.

%package sim
Summary:        A simulated GPU driver, for trying gputally

%description sim
gputally-sim stands in for NVIDIA's driver on a machine without a GPU. Only
programs that are started with its environment see it.

%prep
%setup -q

%build
CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}" cmake -S . -B build -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_SBINDIR=%{_sbindir} \
    -DCMAKE_INSTALL_LIBEXECDIR=%{_libexecdir}
make -C build %{?_smp_mflags}

%install
make -C build install DESTDIR=%{buildroot}
for package in gputally gputally-node gputally-hub gputally-sim; do
    # Manuals are compressed after this.
    packaging/list-files %{buildroot} $package |
        sed 's|^%{_mandir}/.*|%%doc &*|; s|^%{_datadir}/doc/|%%doc &|' >$package.files
done
(cd %{buildroot} && find . -type d -path '*/gputally*' | sed 's|^\.|%%dir |') >folders
grep -v /lib/gputally folders >>gputally.files
grep /lib/gputally folders >>gputally-sim.files
install -D -m 644 packaging/gputally.conf %{buildroot}%{_sysconfdir}/gputally/gputally.conf

%pre node
getent passwd gputally >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir /var/lib/gputally \
        --shell /sbin/nologin gputally

# No package owns the ledgers, so removal leaves them. Leases are in the ledger, and so outlast the
# restart of an upgrade. As is usual here, installing starts nothing.
%post node
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun node
[ "$1" -gt 0 ] || systemctl --no-reload disable --now gputallyd.service >/dev/null 2>&1 || :

%postun node
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :
[ "$1" -eq 0 ] || [ ! -d /run/systemd/system ] || systemctl try-restart gputallyd.service || :

%pre hub
getent passwd gputally-hub >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir /var/lib/gputally-hub \
        --shell /sbin/nologin gputally-hub

%post hub
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun hub
[ "$1" -gt 0 ] || systemctl --no-reload disable --now gputally-hub.service >/dev/null 2>&1 || :

%postun hub
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :
[ "$1" -eq 0 ] || [ ! -d /run/systemd/system ] || systemctl try-restart gputally-hub.service || :

%files -f gputally.files
%license LICENSE
%dir %{_sysconfdir}/gputally
%config(noreplace) %{_sysconfdir}/gputally/gputally.conf

%files node -f gputally-node.files

%files hub -f gputally-hub.files

%files sim -f gputally-sim.files
%license LICENSE
