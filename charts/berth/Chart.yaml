apiVersion: v2
name: berth
description: A Kubernetes secondary scheduler that is extended in Python
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduler]
