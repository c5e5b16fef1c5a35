# Any glibc image with python3 (3.11 or later) and its venv module. Some dependencies have no musl wheel.
ARG BASE=python:3.11-slim-bookworm

# The dependencies are in layers of their own, which a change to the source leaves as they are.
FROM ${BASE} AS dependencies
# The root filesystem is read-only in a pod, so bytecode that is missing now is compiled at every start.
# The official Python images ship their standard library without it.
RUN python3 -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=2)" \
    && python3 -m venv /opt/berth
COPY pyproject.toml constraints.txt /src/
RUN cd /src \
    && python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > requirements.txt \
    && /opt/berth/bin/pip install --no-cache-dir --disable-pip-version-check --compile \
        --constraint constraints.txt --requirement requirements.txt \
    && rm -r /src

FROM dependencies AS build
COPY pyproject.toml README.md /src/
COPY scheduler /src/scheduler
RUN /opt/berth/bin/pip install --no-cache-dir --disable-pip-version-check --compile \
    --no-deps --no-warn-script-location --root /staged /src

FROM dependencies
LABEL org.opencontainers.image.title="berth" \
      org.opencontainers.image.description="A Kubernetes secondary scheduler that is extended in Python"
ENV PATH=/opt/berth/bin:/usr/local/bin:/usr/bin:/bin
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["berth"]
CMD ["run"]
COPY --from=build /staged/opt/berth /opt/berth
