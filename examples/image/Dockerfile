# berth's image, plus the libraries that your plugins import.
ARG BERTH
FROM ${BERTH}
ARG PACKAGES
USER 0
# `pip check` fails the build if a library has replaced a version that berth needs.
RUN pip install --no-cache-dir --compile ${PACKAGES} && pip check
USER 65532:65532
