# The image for docs/ci/job.yaml. It holds the program alone, so --via ssh does not work from it.
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /image/bin/ ./cmd/kubectl-nodeport \
 && mkdir /image/tmp

FROM scratch
COPY --from=build /image/bin/ /bin/
COPY LICENSE /
# What is collected is kept here until the check ends.
COPY --from=build --chown=65534:65534 /image/tmp /tmp
USER 65534:65534
ENTRYPOINT ["/bin/kubectl-nodeport"]
