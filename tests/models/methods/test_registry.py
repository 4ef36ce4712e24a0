import subprocess
import sys

from rotorwatch.models.methods.registry import get_option_types


def test_option_types_cover_every_method():
    assert get_option_types() == {
        "variant": str,
        "stages": bool,
        "features": str | int,
        "preset": str,
        "epochs": int,
        "kernel": str,
        "input": str,
        "learning_rate": float,
    }


def test_option_types_import_no_learner_or_torch():
    script = (
        "import sys; from rotorwatch.models.methods import registry; registry.get_option_types();"
        "print([name for name in sys.modules if name == 'torch' or name.endswith('.learner')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
