"""What the ML operators would make of their workloads: Jobs, StatefulSets and pods, with their labels."""
