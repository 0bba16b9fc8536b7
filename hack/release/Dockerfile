# build.sh gives this file the programs that GoReleaser built, so the image and the archives hold the same bytes.
# They are static, and need no other files.
FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title=signet \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.source=https://github.com/signet-k8s/signet \
      org.opencontainers.image.licenses=Apache-2.0
COPY signet-server signet-run LICENSE /
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/signet-server"]
