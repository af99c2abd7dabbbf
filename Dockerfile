# BASE is any Debian 12 image. Only the programs and the libraries that they load reach the result.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS packages
LABEL meshfit.image=build
WORKDIR /src
COPY conf/setup.sh conf/
RUN conf/setup.sh build image

FROM packages AS build
COPY . .
RUN make -s -j"$(nproc)" CFLAGS=-O2 LDFLAGS=-s \
    && conf/container/collect.sh /image build/bin/meshfit build/bin/meshfitd

FROM scratch
LABEL meshfit.image=run
COPY --from=build /image /
ENV PATH=/usr/local/bin:/bin OPENBLAS_NUM_THREADS=1
USER 10001:10001
WORKDIR /var/lib/meshfit
CMD ["meshfit", "--help"]
