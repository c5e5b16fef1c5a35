"""Features that a kubelet lists in its node's `status.declaredFeatures`, and that a pod or device needs."""

RESTART_ALL_CONTAINERS = "RestartAllContainersOnContainerExits"
USER_NAMESPACES_WITH_HOST_NETWORK = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"
OPTIONAL_NODE_OPERATIONS = "DRAOptionalNodeOperations"
