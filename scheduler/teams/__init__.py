"""Sharing a cluster between namespaces, by ElasticQuota. Private."""
