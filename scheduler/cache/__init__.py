"""What berth knows of the cluster: indexed stores, the node table, and the undo log. Private."""
