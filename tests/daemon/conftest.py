from tests.kube.conftest import relay

__all__ = ["relay"]
