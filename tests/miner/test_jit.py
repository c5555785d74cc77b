import sys
from types import ModuleType

SOURCE = """
from miner.native.jit import kernel

@kernel
def cancel():
    return CANCEL
"""


def test_a_kernel_is_compiled_again_when_a_constant_that_it_imports_changes(monkeypatch, tmp_path):
    (path := tmp_path / "user.py").write_text(SOURCE)

    def loaded(name, cancel):
        """Each name stands for a new process, which finds what the earlier ones compiled from the file."""
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        module.__file__, module.CANCEL = str(path), cancel
        exec(compile(SOURCE, path, "exec"), vars(module))
        return module.cancel

    first, same, changed = loaded("first", 2), loaded("same", 2), loaded("changed", 3)
    assert (first(), same(), changed()) == (2, 2, 3)
    assert first.__qualname__ == same.__qualname__  # which names the cache
