"""What `import drivetrain` offers."""

import importlib
import subprocess
import sys

import pytest

import drivetrain
from drivetrain.jobs._commands import cli
from drivetrain.jobs._run_folder import nest_file
from drivetrain.recordings._windows import Window
from tests import import_graph


def python(script, *arguments):
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert process.returncode == 0, process.stderr.decode()


def test_a_name_loads_only_what_it_needs():
    python("""if True:
        import sys, drivetrain
        assert "numpy" not in sys.modules and "PPOAgent" in dir(drivetrain)
        from drivetrain import PyDriver, ReplayBuffer, TimeStep, load, train
        assert "tensorflow" not in sys.modules
        from drivetrain import *
        assert callable(make_timestep_mask) and "tf_agents" not in sys.modules
    """)


def test_every_gin_name_is_the_python_name():
    script = """if True:
        import importlib, sys, gin, drivetrain, drivetrain.interop.tf_agents
        from drivetrain._runtime.registration import REGISTRY
        [*map(importlib.import_module, sys.argv[1:])]
        names = [name for name, _ in REGISTRY.items() if name.startswith("drivetrain.")]
        assert len(names) > 60
        for name in names:
            assert getattr(drivetrain, name.split(".")[1]) is gin.get_configurable(name), name
    """
    python(script, *import_graph.modules(import_graph.CHECKOUT))


def test_an_unknown_name_or_module_is_refused():
    with pytest.raises(AttributeError, match="PyDriverr"):
        _ = drivetrain.PyDriverr
    with pytest.raises(ModuleNotFoundError, match=r"drivetrain\.jobs\.absent"):
        importlib.import_module("drivetrain.jobs.absent")


def test_the_version_is_printed(capsys):
    assert cli.run(["--version"]) == 0
    assert capsys.readouterr().out == f"drivetrain {drivetrain.__version__}\n"


def test_other_packages_import_as_ever_until_a_path_of_tf_agents_is_used():
    python("""if True:
        import sys
        from drivetrain import PyDriver, load, load_run, train
        ours = lambda: [x for x in sys.meta_path if type(x).__module__.startswith("drivetrain")]
        assert not ours()
        from drivetrain.environments import suite_gym
        assert ours()
    """)


def test_a_checkpoint_that_names_a_moved_module_gives_its_class(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Window, "__module__", "drivetrain.recordings.windows")
        nest_file.save(tmp_path / "old.zip", Window(1, 2, 3))
    monkeypatch.delitem(sys.modules, "drivetrain.recordings.windows", raising=False)
    assert type(nest_file.load(tmp_path / "old.zip")) is Window
