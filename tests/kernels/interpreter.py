from dataclasses import replace

import pytest
from triton.runtime import interpreter


def apply_interpreter_patches(monkeypatch):
    """Triton patches its language again at each call inside a kernel. Once per module and launch is enough."""
    patch_language = interpreter._patch_lang
    launch = interpreter.InterpretedFunction.run
    patched = set()

    def patch_once(function):
        if function.__module__ in patched:
            return None
        patched.add(function.__module__)
        return patch_language(function)

    def launch_unpatched(*args, **options):
        patched.clear()
        return launch(*args, **options)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.InterpretedFunction, "run", launch_unpatched)
    # It also computes whether each integer sum overflows, and discards the result outside its debug mode.
    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))


@pytest.fixture
def patch_interpreter(monkeypatch):
    apply_interpreter_patches(monkeypatch)
