"""berth's decisions against kube-scheduler's, on generated clusters. docs/parity.md has the method."""
