import subprocess
import sys
import warnings

import gin
import pytest

from drivetrain import configs
from drivetrain.jobs._commands import cli
from drivetrain.jobs._gin import config_files, reader, run_settings
from drivetrain.jobs.errors import JobError

TEXT = """# Réglages, 設定
include 'parts/é.gin'
drivetrain.train.steps\t=\t12
\tdrivetrain.train.env = 'Écran-v0'  # déjà
drivetrain.train.observers = [
\t'a',
]"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, line_end):
    folder = tmp_path / "données"
    (folder / "parts").mkdir(parents=True)
    parts = {"parts/é.gin": "include 'deep.gin'", "parts/deep.gin": "drivetrain.train.seed = 3"}
    for name, text in {"main.gin": TEXT, **parts}.items():
        (folder / name).write_bytes(text.replace("\n", line_end).encode(encoding))
    config_files.parse([folder / "main.gin"], [])
    expected = {"seed": 3, "steps": 12, "env": "Écran-v0", "observers": ["a"]}
    assert gin.get_bindings("drivetrain.train") == expected


def test_a_configurable_without_a_signature_may_be_bound_and_called():
    gin.external_configurable(dict, "plain_dict")
    config_files.parse([], ["plain_dict.a = 1", "drivetrain.load.gym_kwargs = @plain_dict()"])
    assert gin.get_bindings("drivetrain.load") == {"gym_kwargs": {"a": 1}}


def test_another_encoding_matters_only_outside_comments(tmp_path):
    path = tmp_path / "main.gin"
    path.write_bytes(
        "# déjà\ndrivetrain.train.seed = 3\ndrivetrain.train.env = 'É'".encode("cp1252")
    )
    with pytest.raises(JobError, match=r"line 3: .*Save the file as UTF-8"):
        config_files.parse([path], [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("PPOAgent.gamma = 0,99", "decimal point"),
        ("train.steps = 100,000", "without commas"),
        ("PPOAgent.anneal = true", "True, False or None"),
        ("train.env = CartPole-v1", "Put text in quotes"),
        ("train.env = \u201cCartPole-v1\u201d", "straight quotes"),
        ("Mlp.hidden_sizes = (64, 64", "never closed"),
        ("train.steps = 1.5", "must be an integer, got 1.5."),
        ("train.seed = 1e5", "must be an integer, got 100000.0. Write 100_000."),
        ("steps = 10**6", "no arithmetic, so write the result, as in 1_000_000"),
        ("train.steps = int(1e6)", "no arithmetic"),
        ("train.steps = 1M", "Write a plain number"),
        ("// It's a comment.", "Start a comment with #"),
        ("train.env = 'a' // b", "Start a comment with #"),
        ("train.env = 'a://b';", "no semicolon"),
        ("train.steps: 5", "Write = between"),
        ("[train]", "no sections"),
        ("include ppo_base.gin", "name in quotes"),
        (r"train.env = 'C:\Users\me'", "Write a path with /"),
        ("PPOAgent.anneal = 'False'", "must be True or False"),
        ("PPOAgent.gamma = %GAMMA", "%GAMMA, which is not defined"),
        ("PPOAgent.actor_torso = @Mlp", "write @Mlp()"),
        ("train.agent = @PPOAgent()", "write @PPOAgent"),
        ("train.collector = @PyCollector()", "write @PyCollector."),
        ("train.env_wrappers = [@drivetrain.TimeLimit()]", "write @drivetrain.TimeLimit."),
        ("train.env_wrappers = @drivetrain.TimeLimit", "write [@drivetrain.TimeLimit]"),
        ("Mlp.hidden_sizes = 64, 64", "in brackets"),
        ("Mlp.activation = 'rellu'", "such as 'relu', got 'rellu'"),
        ("PPOAgent.gamma = 99", "gamma must be from 0 to 1"),
        ("Mlp.hidden_sizes = 64", "hidden_sizes must be a tuple"),
        ("train.num_envs = 0", "num_envs must be an integer of at least 1"),
        ("train.env = 'Cartpole-v1'", "Did you mean 'CartPole-v1'?"),
        ("train.agent = @SACAgent", "SAC needs one bounded continuous action"),
        ("include 'ppo_bas.gin'", "Did you mean 'ppo_base.gin'?"),
        ("include 'mine.gin'", "cycle: mine.gin -> mine.gin"),
        ("import absent", "No module named 'absent'"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(tmp_path, capsys, line, cause):
    path = tmp_path / "mine.gin"
    path.write_text(f"import drivetrain.agents.sac\ninclude 'ppo_cartpole.gin'\n{line}\n\n# End.\n")
    assert cli.run(["train", str(path), "--root_dir", str(tmp_path / "run")]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith(f"drivetrain: {path}, line 3: ")
    assert cause in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("count", "text", "limit"),
    [
        (1, "#" * reader.MAX_BYTES + "\n", "at most 262,144 bytes"),
        (20, "include '{}.gin'\n", "at most 16 deep"),
        (15, "include '{0}.gin'\n" * 9, "at most 262,144 bytes"),
        (1, "drivetrain.train.env = " + "[" * 5000 + "]" * 5000, "nested|bracket"),
    ],
    ids=["large", "deep", "branching", "nested"],
)
def test_limits(tmp_path, count, text, limit):
    for number in range(count):
        (tmp_path / f"{number}.gin").write_text(text.format(number + 1))
    (tmp_path / f"{count}.gin").touch()
    with pytest.raises(JobError, match=limit):
        config_files.parse([tmp_path / "0.gin"], [])


def test_every_bundled_config_parses():
    # In a process of its own, where those for TF-Agents can come before TensorFlow.
    paths = sorted(configs.FOLDER.glob("*.gin"), key=lambda path: "tf_agents" not in path.name)
    script = "import gin, pathlib, sys\nfrom drivetrain.jobs._gin.config_files import parse\n"
    script += "for name in sys.argv[1:]: gin.clear_config(); parse([pathlib.Path(name)], [])"
    assert len(paths) > 10
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_a_mistake_in_a_block_names_its_own_line(tmp_path):
    path = tmp_path / "mine.gin"
    path.write_text("drivetrain.train:\n  seed = 1\n\n  # How long.\n  stepz = 2\n")
    with pytest.raises(JobError, match=r"line 5: .*Did you mean 'steps'"):
        config_files.parse([path], [])
    assert gin.get_bindings("drivetrain.train") == {"seed": 1}


def reread(tmp_path):
    """Replaces the bindings with those of the gin file that a run would store."""
    (tmp_path / "stored.gin").write_text(run_settings.as_gin_file(), encoding="utf-8")
    gin.clear_config()
    config_files.parse([tmp_path / "stored.gin"], [])


def test_stored_settings_read_back_unchanged(tmp_path):
    values = {"at": "me@load", "path": "C:\\new\\x", "one": (1,), 2: [None, -1e999, 2j, "é\n"]}
    config_files.parse([], ["a/LIMIT = 7", "eval/load.max_episode_steps = %a/LIMIT"])
    gin.bind_parameter("drivetrain.load.gym_kwargs", values)
    gin.bind_parameter("drivetrain.load.render_mode", object())
    reread(tmp_path)
    expected = {"gym_kwargs": values, "max_episode_steps": 7}
    assert gin.get_bindings("eval/drivetrain.load") == expected


def test_dynamic_registration_holds_across_an_include_and_is_stored(tmp_path):
    (tmp_path / "plain_module.py").write_text("def scale(factor=1):\n    return factor\n")
    (tmp_path / "other.gin").write_text("drivetrain.train.steps = 5")
    (tmp_path / "mine.gin").write_text(
        "from __gin__ import dynamic_registration\nimport plain_module\n"
        "from drivetrain.jobs import train\ninclude 'other.gin'\n"
        "plain_module.scale.factor = 3\ntrain.train.seed = @s/gin.singleton()\n"
        "s/gin.singleton.constructor = @plain_module.scale"
    )
    config_files.parse([tmp_path / "mine.gin"], [])
    reread(tmp_path)
    assert gin.get_bindings("drivetrain.train") == {"steps": 5, "seed": 3}


def test_a_binding_of_a_method_is_stored_with_its_class(tmp_path):
    @gin.register
    class Registered:
        @gin.register
        def method(self, value=0):
            return value

    config_files.parse([], ["Registered.method.value = 3"])
    reread(tmp_path)
    assert gin.get_configurable(Registered)().method() == 3


def test_a_windows_path_is_kept_or_its_escapes_are_pointed_out(tmp_path):
    with warnings.catch_warnings(action="error"):
        for text in r"r'C:\new\map.txt'", r"'C:\\new\\map.txt'":
            config_files.parse([], [f"drivetrain.train.env = {text}"])
            reread(tmp_path)
            assert gin.get_bindings("drivetrain.train") == {"env": r"C:\new\map.txt"}
    with pytest.warns(UserWarning, match="a backslash starts an escape"):
        config_files.parse([], [r"drivetrain.train.env = 'C:\new\tasks'"])


@pytest.mark.parametrize("name", ["shipped/settings/base.gin", "shipped.settings/base.gin"])
def test_a_config_may_come_from_a_package(tmp_path, monkeypatch, name):
    (folder := tmp_path / "site" / "shipped" / "settings").mkdir(parents=True)
    (folder / "base.gin").write_text("include 'beside.gin'")
    (folder / "beside.gin").write_text("drivetrain.train.seed = 3")
    monkeypatch.syspath_prepend(tmp_path / "site")
    config_files.parse([], [f"include {name!r}"])
    assert config_files.find_config(name) == folder / "base.gin"
    del sys.modules["shipped"]
    reread(tmp_path)
    assert gin.get_bindings("drivetrain.train") == {"seed": 3}


def test_a_setting_written_as_a_macro_is_pointed_out():
    config_files.parse([], ["steps = 5", "seed = 1", "drivetrain.train.seed = %seed", "SPARE = 2"])
    with pytest.warns(UserWarning, match="no effect") as warned:
        config_files.warn_of_idle_bindings()
    (message,) = (str(warning.message) for warning in warned)
    assert message.startswith("--gin_param 'steps = 5': steps has no effect")
    assert message.endswith("Write drivetrain.train.steps.")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("math.tau_.x = 1", "has no attribute tau_"), ("os.getcwd.x = 1", "first `import os`")],
)
def test_a_mistake_under_dynamic_registration_has_its_line(tmp_path, line, cause):
    path = tmp_path / "mine.gin"
    path.write_text(f"from __gin__ import dynamic_registration\nimport math\n{line}")
    with pytest.raises(JobError, match=f"line 3: .*{cause}"):
        config_files.parse([path], [])


def test_dynamic_settings_are_the_same_in_a_process_that_reads_the_stored_file(tmp_path):
    (tmp_path / "aliased.py").write_text("wrap = lambda env, factor=1: env")
    (tmp_path / "mine.gin").write_text(
        "from __gin__ import dynamic_registration\nimport aliased as a\nimport drivetrain\n"
        "a.wrap.factor = 3\ndrivetrain.train.env_wrappers = [@a.wrap]"
    )
    script = """
import pathlib, sys, types
from drivetrain.jobs._gin import config_files, run_settings
config_files.parse([pathlib.Path(sys.argv[1])], [])
pathlib.Path("stored.gin").write_text(run_settings.as_gin_file())
print(sorted(run_settings.current(types.SimpleNamespace(), [], [])["waiting"].items()))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script, name], cwd=tmp_path, text=True)
        for name in ("mine.gin", "stored.gin")
    )
    assert first == second
    assert "('aliased.wrap.factor', '3')" in first


def test_a_binding_of_a_namesake_stops_the_job_and_one_of_another_agent_is_left_out(
    tmp_path, capsys
):
    def train(*bindings):
        gin.clear_config()
        imports = "import drivetrain.environments.suite_gym", "import drivetrain.agents.dqn"
        small = "train.eval_episodes = 1", "PPOAgent.jit_compile = False", "PPOAgent.epochs = 1"
        flags = [f"--gin_param={x}" for x in (*imports, *small, *bindings)]
        return cli.run(["train", "ppo_cartpole", "--steps=1", f"--root_dir={tmp_path}", *flags])

    limit = "drivetrain.load_gym.max_episode_steps = 5"
    assert train(limit) == 1
    assert "has no effect: the job calls drivetrain.load, and never" in capsys.readouterr().err
    assert train(limit, "drivetrain.load.max_episode_steps = 5", "DQNAgent.gamma = 0.5") == 0
    assert "DQNAgent.gamma" not in (config := tmp_path / "operative_config.gin").read_text()
    gin.clear_config()
    assert cli.run(["train", str(config), f"--root_dir={tmp_path}"]) == 0
