#!/bin/sh
# Builds the image.
#   build      for this machine
#   save FILE  the same, and writes it to an archive that `docker load` and `ctr images import` read
#   push       for several platforms, and pushes it
# It reads these variables:
#   IMAGE      the name; without a tag it gets the chart's appVersion, which is what the chart looks for
#   PLATFORMS  what to push
#   BASE       another base image
#   ENGINE     docker, podman or buildah; by default the first that works
set -eu
cd "$(dirname "$0")/.."

fail() {
    echo "$*" >&2
    exit 2
}

find_engine() {
    for candidate in docker podman buildah; do
        # Podman can be installed under the name docker.
        if "$candidate" info >/dev/null 2>&1 && ! { [ "$candidate" = docker ] && is_podman; }; then
            echo "$candidate"
            return
        fi
    done
    fail "found no working docker, podman or buildah"
}

is_podman() {
    docker --version 2>/dev/null | grep -qi podman
}

push_with_docker() {
    # Docker's default builder cannot always hold an image of several platforms.
    docker buildx inspect berth >/dev/null 2>&1 || docker buildx create --name berth --driver docker-container
    docker buildx build --builder berth --platform "$platforms" --tag "$image" --push "$@"
}

push_with_manifest() {
    # A list of its own: building into an old one would add to it.
    list=localhost/berth-manifest:$$
    trap '"$engine" manifest rm "$list" >/dev/null 2>&1 || true' EXIT
    "$engine" build --platform "$platforms" --manifest "$list" "$@"
    "$engine" manifest push --all "$list" "docker://$image"
}

action=${1:-}
archive=${2:-}
image=${IMAGE:-berth}
platforms=${PLATFORMS:-linux/amd64,linux/arm64}
case $action:$image in
    build:* | push:*/*) ;;
    save:*) [ -n "$archive" ] || fail "usage: $0 save FILE" ;;
    push:*) fail "IMAGE=$image names no registry; try IMAGE=registry.example.com/berth" ;;
    *) fail "usage: $0 build | save FILE | push" ;;
esac
case ${image##*/} in
    *:*) ;;
    *) image=$image:$(sed -n 's/^appVersion: //p' charts/berth/Chart.yaml) ;;
esac
engine=${ENGINE:-$(find_engine)}

set -- ${BASE:+--build-arg "BASE=$BASE"} .
case $action:$engine in
    build:docker | save:docker) docker build --tag "$image" "$@" ;;
    build:podman | build:buildah | save:podman | save:buildah) "$engine" build --layers --tag "$image" "$@" ;;
    push:docker) push_with_docker "$@" ;;
    push:podman | push:buildah) push_with_manifest "$@" ;;
    *) fail "ENGINE=$engine is not docker, podman or buildah" ;;
esac
case $action:$engine in
    save:docker) docker save --output "$archive" "$image" ;;
    save:*)
        # These engines do not overwrite an archive. Naming the image again drops their localhost/ prefix.
        rm -f "$archive"
        "$engine" push "$image" "docker-archive:$archive:$image"
        ;;
esac
echo "$image"
