"""berth's decisions against kube-scheduler's, on generated clusters. docs/development.md has the method."""
