import ast
import gc
import os
import platform
import subprocess
import sys

import pytest
from numpy.lib.introspect import opt_func_info

from evreel.core.tuning import importing


def printed_by(script):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NPY_", "MALLOC_"))}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def numpy_targets(tmp_path, family):
    """Return the instructions that numpy uses once it is tuned for an AMD processor of this family."""
    (info := tmp_path / "cpuinfo").write_text(f"vendor_id\t: AuthenticAMD\ncpu family\t: {family}\n")
    return printed_by(f"""
import pathlib, sys, evreel.cli, evreel.cli.commands.capture, evreel.core.tuning
assert "numpy" not in sys.modules
evreel.core.tuning.tune_numpy_for_capture(pathlib.Path({str(info)!r}))
from numpy.lib.introspect import opt_func_info
print([target["current"] for function in opt_func_info().values() for target in function.values()])
""")


def test_capture_can_tune_numpy_before_it_loads_and_turns_avx_512_off_only_on_zen_4(tmp_path):
    targets = numpy_targets(tmp_path, 25)
    assert "baseline" in targets and "AVX512" not in targets and "X86_V4" not in targets
    here = [target["current"] for function in opt_func_info().values() for target in function.values()]
    assert set(here) <= set(ast.literal_eval(numpy_targets(tmp_path, 26)))


@pytest.mark.parametrize(
    "command",
    [
        ["capture", "--keyframe-every=1s", "--max-uplink=1GB/day"],
        ["reconstruct", "sim", "--fps=30"],
    ],
)
def test_numpy_is_tuned_before_any_option_loads_it(command):
    threads = printed_by(f"""
import os, sys, click, evreel.cli
os.environ.pop("OPENBLAS_NUM_THREADS", None)
def report(event, details):
    if event == "import" and details[0] == "numpy":
        print(os.environ.get("OPENBLAS_NUM_THREADS"))
sys.addaudithook(report)
try:
    evreel.cli.main({command}, standalone_mode=False)
except click.MissingParameter:
    import numpy
""")
    assert threads == "1\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_large_array_reuses_the_pages_of_the_last():
    faults = printed_by("""
import resource, evreel.core.tuning
evreel.core.tuning.reuse_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(20 * 2**20)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
""")
    assert int(faults) < 5


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_thread_reuses_the_pages_that_another_has_freed():
    faults = printed_by("""
import resource, threading, evreel.core.tuning
evreel.core.tuning.reuse_freed_memory()
evreel.core.tuning.share_freed_memory()
bytearray(20 * 2**20)
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
(thread := threading.Thread(target=bytearray, args=[20 * 2**20])).start()
thread.join()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
""")
    assert int(faults) < 100


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_collector_is_as_it_was_after_an_import_that_fails(was_enabled):
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(ImportError), importing():
            assert not gc.isenabled()
            raise ImportError
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
