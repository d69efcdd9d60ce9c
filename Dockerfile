# Built by `make image`, which assembles rootfs/ in a build context of its own.
FROM scratch
COPY rootfs/ /
ENV PATH=/usr/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/bin/shturval-operator"]
