# Any glibc image with python3 (3.11 or later) and its venv module. Some dependencies have no musl wheel.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/berth
WORKDIR /src
COPY pyproject.toml README.md constraints.txt ./
COPY scheduler scheduler
# The root filesystem is read-only in a pod, so bytecode that is missing now is compiled at every start.
RUN /opt/berth/bin/pip install --compile --constraint constraints.txt .

FROM ${BASE}
LABEL org.opencontainers.image.title="berth" \
      org.opencontainers.image.description="A Kubernetes secondary scheduler that is extended in Python"
# The official Python images ship their standard library without bytecode.
RUN python3 -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)"
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:/usr/local/bin:/usr/bin:/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["berth"]
CMD ["run"]
