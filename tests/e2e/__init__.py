"""berth's image and chart under a real kubelet. `make e2e` runs this, and `make test` does not."""
