# One image for API replicas and workers. From the top of the checkout:
#
#   docker build --file deploy/Dockerfile --tag airlock:0.1.0 .
#
# No step needs more privilege than a build has by default.

# Debian 12 or 13. The stock template is of the same release, from the same archive.
ARG BASE=debian:12-slim

FROM ${BASE} AS tools
WORKDIR /src
COPY scripts/common.sh scripts/packages.txt scripts/
RUN bash -euc 'source scripts/common.sh; install_packages build run; provide_llhttp; provide_xterm'

FROM tools AS program
COPY CMakeLists.txt ./
COPY cmake cmake
COPY src src
COPY web web
RUN bash -euc 'source scripts/common.sh; build_release' && strip --strip-debug build/airlock
# The libraries' packages have other names in each release of Debian.
RUN objdump --private-headers build/airlock | awk '$1 == "NEEDED" { print "*/" $2 }' >needed \
    && xargs dpkg-query --search <needed >owners \
    && cut --delimiter : --fields 1 owners | sort --unique >libraries

# Made here and not at a worker's first start, so that all workers have the same ones.
FROM program AS guest
RUN build/airlock setup && rm -r /var/cache/airlock/kernel-*/lib

FROM ${BASE}
COPY --from=program /src/libraries /tmp/libraries
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs apt-get install --yes --no-install-recommends \
        ca-certificates e2fsprogs iproute2 qemu-system-x86 </tmp/libraries \
    && rm -r /tmp/libraries /var/lib/apt/lists/* \
    && groupadd --gid 10001 airlock \
    && useradd --uid 10001 --gid airlock --no-create-home --shell /usr/sbin/nologin airlock
COPY --from=guest /var/cache/airlock /var/cache/airlock
COPY --from=program /src/build/airlock /usr/local/bin/airlock
EXPOSE 8070 8080 8090
ENTRYPOINT ["airlock"]
CMD ["serve", "--listen", ":8080", "--data-listen", ":8090"]
