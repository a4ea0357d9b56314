import runpy
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from evreel.cli import Commands, main
from evreel.cli.config import make_configurable
from evreel.cli.options import DURATION, FOLDER, FPS, engine_options
from evreel.core.errors import EvreelError
from evreel.core.units import format_bytes, format_duration, parse_bytes, parse_duration, parse_fps, quantity
from evreel.reconstruct.engine import EngineOptions

MANUAL = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "write_commands.py"))


def test_every_command_and_option_has_help():
    for name, command in MANUAL["commands"]():
        assert command.help, name
        assert [p.name for p in command.params if isinstance(p, click.Option) and not p.help] == [], name


def test_the_manual_has_every_command_as_it_is_today():
    assert MANUAL["PAGE"].read_text(encoding="utf-8") == MANUAL["page"](), "run: make docs"


def python(code, *args):
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    result = python(
        "import sys, evreel.cli; evreel.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    assert "reconstruct" in result.stdout
    assert not {"numpy", "av", "zmq", "torch", "dv_processing"} & set(result.stdout.split())


def test_a_missing_extra_is_named_in_one_line(numbered_archive):
    code = "import sys; sys.modules['av'] = None; import evreel.cli; evreel.cli.main()"
    result = python(code, "export", "--data", numbered_archive, "--camera", "door", "-o", "a.mp4")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.endswith(f"{sys.executable} -m pip install 'evreel[server]'")


@pytest.fixture
def run(tmp_path):
    """Runs a command, in evreel's frame, that returns what it was given. `config` is the file's content."""
    given = {}

    @click.command("query")
    @click.option("--data", type=FOLDER)
    @click.option("--keyframe-every", type=DURATION, default="1s")
    @click.option("--fps", type=FPS, default="30")
    @click.option("--json", "as_json", is_flag=True)
    @engine_options()
    def probe(**options):
        given.update(options)

    # The other commands come ready from the real root, since their keys may be in the file too.
    context = click.Context(main)
    others = [main.get_command(context, name) for name in main.list_commands(context)]
    root = make_configurable(Commands("evreel", commands=[probe]))
    root.commands = {other.name: other for other in others} | root.commands

    def run(line, config=b"", env=None):
        (path := tmp_path / "evreel.toml").write_bytes(config)
        args = [word.replace("FILE", str(path)) for word in line.split()]
        result = CliRunner().invoke(root, args, env=env, catch_exceptions=False)
        return result.stderr if result.exit_code else given

    return run


def test_flags_come_before_variables_and_those_before_the_file(run):
    config = b"data = 'file'\nfps = 10\nkeyframe-every = '2s'"
    given = run("--config FILE query --data flag", config, {"EVREEL_DATA": "variable", "EVREEL_FPS": "20"})
    assert (given["data"], given["fps"], given["keyframe_every"]) == (Path("flag"), 20, 2_000_000)


def test_a_file_as_windows_saves_it_is_read_after_the_command_too(run):
    given = run(
        "query --config FILE", b"\xef\xbb\xbfkeyframe_every = '5ms'\r\nfps = 29.97\r\njson = true\r\n"
    )
    assert (given["keyframe_every"], given["fps"], given["as_json"]) == (5000, Fraction(2997, 100), True)


def test_a_variable_can_name_the_file(run, tmp_path):
    given = run("query", b"data = '~/footage'", {"EVREEL_CONFIG": str(tmp_path / "evreel.toml")})
    assert given["data"] == Path.home() / "footage"


def test_a_bad_value_is_blamed_on_where_it_came_from(run, tmp_path):
    line, config = "query --config FILE", b"fps = 'fast'"
    assert f"for 'fps' in {tmp_path / 'evreel.toml'}:" in run(line, config)
    assert "for $EVREEL_FPS:" in run(line, config, {"EVREEL_FPS": "slow"})
    assert "for '--fps':" in run(f"{line} --fps slow", config)


def test_one_file_serves_several_commands(run):
    config = b"fps = 10\nworkers = 3\n[query]\nfps = 20\n[serve]\nfps = 40"
    assert run("query --config FILE", config)["fps"] == 20


def test_the_engine_options_arrive_as_one(run):
    assert run("query")["engine"] == EngineOptions()
    assert run("query --engine e --set a=b=c")["engine"] == EngineOptions("e", settings={"a": "b=c"})
    given = run("query --config FILE", b"device = 'cuda'\n[set]\nlora_rank = 8")
    assert given["engine"] == EngineOptions(device="cuda", settings={"lora_rank": "8"})


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (b"keyframe-evry = '1s'", "unknown key 'keyframe-evry' for evreel. Did you mean 'keyframe-every'?"),
        (b"[query]\nworkers = 1", "unknown key 'workers' for query"),
        (b"[serve]\nwrkers = 1", "unknown key 'wrkers' for serve"),
        (b"[server]\nfps = 1", "unknown table [server] for evreel. Did you mean 'serve'?"),
        (b"[serve.http]\nfps = 1", "unknown table [http] for serve"),
        (b"keyframe-every = 1", "'1' is not a duration"),
        (b"keyframe-every = 1s", "not valid TOML"),
        (b"keyframe-every = '1s'\nkeyframe_every = '2s'", "set twice"),
        (b"fps = [1, 2]", "single value"),
        ("fps = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(run, config, cause):
    assert cause in run("query --config FILE", config)


def test_a_missing_file_is_named(run):
    assert "evreel.toml.gone: No such file" in run("query --config FILE.gone")


@pytest.mark.parametrize(
    ("text", "duration_us"),
    [
        ("1us", 1),
        ("1 µs", 1),
        ("1ms", 1000),
        (".5S", 500_000),
        ("1h30m", 5_400_000_000),
        ("2 min", 120_000_000),
    ],
)
def test_durations_are_read_exactly(text, duration_us):
    assert parse_duration(text) == duration_us


@pytest.mark.parametrize("text", ["", "5", "-1s", "1,5s", "1 month", "0.5us", "nan", "1/0"])
def test_what_is_not_a_duration_or_rate_is_refused(text):
    with pytest.raises(EvreelError):
        parse_duration(text)
    if text != "5":
        with pytest.raises(EvreelError):
            parse_fps(text)


def test_sizes_and_durations_are_shown_in_a_fitting_unit():
    durations = [format_duration(us) for us in (5, 2500, 999_999, 2_360_000, 59_999_999, 11_130_000_000)]
    assert durations == ["5 µs", "2.5 ms", "1 s", "2.36 s", "1 min", "3 h 5 min"]
    assert [format_bytes(count) for count in (512, 999_999, 1.25e9)] == ["512 B", "1 MB", "1.25 GB"]


def test_sizes_are_read_in_powers_of_1000_or_1024():
    assert [parse_bytes(text) for text in ("500MB", "2 GiB", "1.5k")] == [500_000_000, 2**31, 1500]


@pytest.mark.parametrize("command", ["query", "query --active", "episodes", "status"])
def test_a_listing_does_not_wait_for_numpy_to_load(evreel, numbered_archive, command):
    result = evreel(*command.split(), "--data", numbered_archive, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "sqlite3" in result.stderr and "numpy" not in result.stderr


def test_one_of_a_thing_is_not_plural():
    assert [quantity(count, "keyframe") for count in (0, 1, 1200)] == [
        "0 keyframes",
        "1 keyframe",
        "1,200 keyframes",
    ]
