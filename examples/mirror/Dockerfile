# From the repository's root: docker build -f examples/mirror/Dockerfile -t localhost/mirror:dev .
ARG BUILD_IMAGE=docker.io/library/golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static:nonroot

FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
ARG TARGETOS
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w" -o /out/mirror ./examples/mirror

FROM $BASE_IMAGE
COPY --from=build /out/mirror /mirror
USER 65532:65532
ENTRYPOINT ["/mirror"]
