# rpmbuild --with cuda builds GPU support, from a toolkit that configure can find.
%bcond_with cuda

# Skiff has UCX's sonames. It stays off the loader's path, and must not satisfy a need for UCX.
%global skiff_prefix /usr/lib/skiff
%global __provides_exclude_from ^%{skiff_prefix}/
%global __requires_exclude ^(libuc[mpst]\\.so|pkgconfig\\(ucx)

Name:           skiff
Version:        0.1.0
Release:        1%{?dist}
Summary:        Communication library that is a drop-in for UCX 1.22
License:        BSD-3-Clause
Source0:        skiff-%{version}.tar.gz

BuildRequires:  gcc gcc-c++ make diffutils findutils pkgconf-pkg-config python3 cmake castxml
BuildRequires:  inih-devel libsodium-devel uthash-devel libcmocka-devel gperftools-devel
BuildRequires:  libfabric-devel
Recommends:     libfabric
%ifarch x86_64
BuildRequires:  zydis-devel
# Opened at run time, where the dependency generator does not see it.
Requires:       zydis
%endif

%description
Skiff's libucp, libuct, libucs and libucm, with their headers, tools and demo.

They live in %{skiff_prefix} and leave the system's UCX alone. A program gets
Skiff in place of UCX with LD_LIBRARY_PATH=%{skiff_prefix}/lib.

%prep
%setup -q

%build
%configure --prefix=%{skiff_prefix} --exec-prefix=%{skiff_prefix} --bindir=%{skiff_prefix}/bin \
    --libdir=%{skiff_prefix}/lib --includedir=%{skiff_prefix}/include \
    --datadir=%{skiff_prefix}/share --mandir=%{skiff_prefix}/share/man \
    --enable-static --with-cuda=%{?with_cuda:yes}%{!?with_cuda:no}
%make_build

%install
%make_install
find %{buildroot} \( -name '*.la' -o -name 'libskiff_*.a' \) -delete
mkdir -p %{buildroot}%{_bindir}
ln -sr %{buildroot}%{skiff_prefix}/bin/skiff* %{buildroot}%{_bindir}

%check
%make_build check VERBOSE=1

%files
%license LICENSE
%doc README.md docs/*.md
%{skiff_prefix}
%{_bindir}/skiff
%{_bindir}/skiff_demo
