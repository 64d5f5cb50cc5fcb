"""What runs a model in this process, for the twin and for `--npu native`."""

from testbed.errors import InputError
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.protocols import Npu


def native_npu(model: Model) -> Npu:
    """The engine, or the torch modules that the model is made of."""
    if not model.of_modules:
        return Engine(model)
    if model.modules is None:
        assert model.header.imported
        raise InputError(
            f"This model is {model.header.imported.origin}, and a run never stores or loads code. "
            "Give them again from Python, as model=host.torch_model(…), with the same settings."
        )
    return model.modules
