"""Moving running pods to other nodes, so that a waiting pod or gang fits."""
