"""berth against kube-scheduler, on the same backlog. Run it with `make bench`."""
