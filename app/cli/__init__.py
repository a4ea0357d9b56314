"""The `evreel` command: finds the commands, and gives them all the same options, logging and errors."""

import atexit
import gc
import pkgutil
import shlex
import signal
import sys
from importlib import import_module
from typing import Any

import click

from evreel.cli import commands
from evreel.cli.config import make_configurable, name_origin
from evreel.core import VERSION
from evreel.core.errors import EvreelError, as_flag
from evreel.core.logs import set_up_logging
from evreel.core.tuning import reuse_freed_memory, use_one_blas_thread

EXTRAS = {
    "server": "anyio av cv2 dateutil fastapi matplotlib onnxruntime prometheus_client pydantic "
    "sqlite_utils starlette uvicorn",
    "diffusion": "accelerate diffusers huggingface_hub onnx onnxscript peft safetensors torch",
    "cluster": "ray",
}
"""The modules that each extra brings."""


class Commands(click.Group):
    """Takes its commands from the modules of `evreel.cli.commands`, and imports only the one that is run."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        atexit.register(gc.freeze)  # or Python would search every loaded module for garbage before it exits
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and cmd_name in self.list_commands(ctx):
            command = import_module(f"{commands.__name__}.{cmd_name}").command
            command.name = cmd_name
            self.add_command(make_configurable(command))
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvreelError as error:
            raise click.ClickException(error.worded(as_flag)) from error
        except click.BadParameter as error:
            name_origin(error)
            raise
        except BrokenPipeError:
            raise  # click ends quietly, as `evreel query | head` should
        except OSError as error:
            cause = error.strerror or str(error)
            raise click.ClickException(f"{error.filename}: {cause}." if error.filename else cause) from error
        except ModuleNotFoundError as error:
            for extra, modules in EXTRAS.items():
                if (error.name or "").partition(".")[0] in modules.split():
                    raise click.ClickException(_how_to_install(extra)) from error
            raise


def _how_to_install(extra: str) -> str:
    # This interpreter's pip has evreel already, so it fetches the extra's packages and never evreel itself.
    install = shlex.join([sys.executable, "-m", "pip", "install", f"evreel[{extra}]"])
    return f"This needs evreel's [{extra}] extra. Add it to this installation with: {install}"


@make_configurable
@click.group(
    "evreel",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(VERSION)
@click.option("-v", "--verbose", is_flag=True, help="Log in more detail.")
def main(verbose: bool) -> None:
    """A video recorder for event cameras.

    Options come from flags, then from EVREEL_* variables (EVREEL_DATA for --data), then from --config.
    """
    set_up_logging(verbose)
    reuse_freed_memory()
    use_one_blas_thread()
    # A command that is killed cleans up as it does after Ctrl-C. The daemons set handlers of their own.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
