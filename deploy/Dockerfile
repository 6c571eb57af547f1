# From the repository's root: docker build -f deploy/Dockerfile -t ethpush .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/ethpush ./cmd/ethpush \
    && mkdir /out/data

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/ethpush /usr/local/bin/ethpush
COPY --from=build --chown=nonroot:nonroot /out/data /data
COPY LICENSE NOTICE /usr/share/doc/ethpush/
ENV ETHPUSH_LISTEN=0.0.0.0:8645 ETHPUSH_DATA_DIR=/data
VOLUME /data
EXPOSE 8645
ENTRYPOINT ["/usr/local/bin/ethpush"]
CMD ["serve"]
