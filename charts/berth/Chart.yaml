apiVersion: v2
name: berth
description: A Kubernetes secondary scheduler that is extended in Python
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits the versions of vendors, such as 1.31.2-eks-abc, which count as pre-releases.
kubeVersion: ">=1.31.0-0"
keywords: [scheduler]
