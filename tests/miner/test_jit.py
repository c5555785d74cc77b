import sys
from types import ModuleType

from miner.native import jit


def test_a_kernel_is_compiled_again_when_a_constant_that_it_imports_changes(monkeypatch):
    def digest(cancel):
        module = ModuleType("user")
        module.__file__, module.CANCEL = __file__, cancel
        monkeypatch.setitem(sys.modules, "user", module)
        return jit._source_digest.__wrapped__("user")

    assert digest(2) == digest(2) != digest(3)
