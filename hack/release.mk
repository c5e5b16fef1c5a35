# The image, the plain manifests and a release. hack/image.sh reads these variables.
IMAGE ?= berth
PLATFORMS ?= linux/amd64,linux/arm64
export IMAGE PLATFORMS BASE ENGINE

.PHONY: image push image-test deploy release

image:
	hack/image.sh build

push:
	hack/image.sh push

image-test: $(VENV)
	$(BIN)/pytest tests/chart/image_check.py

deploy: $(VENV)
	$(BIN)/python -m hack.deploy

release: $(VENV)
	$(BIN)/python -m hack.release
