"""submitit sends jobs through cloudpickle, which Hydra's Ray launcher holds at version 2 where both are installed."""

from contextlib import suppress


def mend_cloudpickle() -> None:
    """Version 2 cannot pickle a class on this Python. Ray carries a later one."""
    with suppress(ImportError):
        import cloudpickle

        if cloudpickle.__version__.startswith("2."):
            import ray.cloudpickle

            cloudpickle.dump = ray.cloudpickle.dump
