"""ElasticQuota: a ceiling for each namespace, and a floor that others may borrow."""
