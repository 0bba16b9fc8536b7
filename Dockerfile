ARG BUILD_IMAGE=docker.io/library/golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static:nonroot

# Go cross-compiles, so this stage runs natively whatever the target.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/signet-k8s/signet/cmd/internal/version.version=$VERSION" \
    -o /out/ ./cmd/server ./cmd/signet-run

FROM $BASE_IMAGE
ARG VERSION
LABEL org.opencontainers.image.title=signet org.opencontainers.image.version=$VERSION
COPY --from=build /out/server /signet-server
COPY --from=build /out/signet-run /signet-run
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/signet-server"]
