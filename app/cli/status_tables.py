"""The status, as people read it."""

from collections.abc import Sequence

import click

from evreel.cli.tables import print_table
from evreel.core.time import DAY, HOUR, SECOND, TimeRange
from evreel.core.units import format_bytes, format_duration, quantity
from evreel.footage.times import Zone, format_range, format_time
from evreel.store.device_settings import SettingStatus
from evreel.store.files.protection import Protection
from evreel.store.forecast import DiskStatus
from evreel.store.limits import KINDS, CameraLimits
from evreel.store.status import CameraStatus, EngineStatus, ServerStatus, Status
from evreel.transport.greeting import Uplink


def print_status(status: Status) -> None:
    cameras = status.cameras
    click.echo(_server(status.server))
    click.echo(f"Queue: {status.queue.pending:,} pending, {status.queue.failed:,} failed")
    for engine in status.server.engines:
        click.echo(_engine(engine))
    click.echo(_disk(status.disk))
    for warning in status.warnings:
        click.echo(f"Warning: {warning}")
    if not cameras:
        click.echo("\nNo camera has sent anything yet.")
    _section(
        ["Camera", "Health", "Last contact", "Backlog", "Engine", "Speed", "To render"],
        [*map(_state, cameras)],
    )
    _section(
        ["Camera", "Events", "Invalid", "Dropped", "Originals", "Video", "Per day", "Footage until"],
        [*map(_totals, cameras)],
    )
    _section(
        ["Camera", "Uplink: last day", "Last month", "Forecast", "Allowed", "Quality", "On the device since"],
        [_uplink(camera, camera.uplink) for camera in cameras if camera.uplink],
    )
    _section(
        ["Camera", "Says"],
        [[camera.name, text] for camera in cameras for text in (camera.problem, *camera.warnings) if text],
    )
    if any(camera.settings for camera in cameras):
        click.echo()
        print_settings(cameras)
    _section(
        ["Camera", "Rerendering", "Engine", "To render", "Failed clips"],
        [
            [it.camera, _range(it.start_us, it.end_us), it.engine, format_duration(it.waiting_us), it.failed]
            for it in status.rerenders
        ],
    )
    if hiding := [[camera.name, format_duration(camera.hidden_us)] for camera in cameras if camera.hidden_us]:
        _section(["Camera", "Time in which more than one run overlaps"], hiding)
        click.echo("One is shown. `evreel query --runs` lists them all, and `evreel export --run` gives any.")
    if status.protected:
        click.echo()
        print_protected(status.protected)
    _section(
        ["Camera", "Failed clip", "Error"],
        [[it.camera, _range(it.start_us, it.end_us), it.error] for it in status.failures],
    )
    if status.failures:
        click.echo("Failed clips are tried again by themselves, or at once by `evreel retry`.")
    if status.refused_messages:
        click.echo(f"\nRefused messages: {status.refused_messages:,}")


def print_settings(cameras: Sequence[CameraStatus]) -> None:
    def origin(setting: SettingStatus) -> str:
        return {
            "own": "the device",
            "applied": "the server",
            "waiting": f"waiting for the device to take {setting.asked or 'its own option'}",
            "refused": f"refused {setting.asked}: {setting.refusal}",
        }[setting.state]

    print_table(
        ["Camera", "Setting", "In force", "Set by"],
        ([camera.name, it.name, it.value, origin(it)] for camera in cameras for it in camera.settings),
    )


def print_protected(protected: Sequence[Protection], zone: Zone = None) -> None:
    print_table(
        ["Camera", "Protected", "Note"],
        ([it.camera, format_range(it.period, zone), it.note] for it in protected),
    )


def _section(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        click.echo()
        print_table(headings, rows)


def _range(start_us: int, end_us: int) -> str:
    return format_range(TimeRange(start_us, end_us))


def _server(server: ServerStatus) -> str:
    return f"Server: {'running' if server.running else 'not running'}. {server.problem or ''}".rstrip()


def _engine(engine: EngineStatus) -> str:
    workers = quantity(engine.workers, "worker")
    text = f"Engine {engine.name}: {engine.ready} of {workers} ready, {engine.busy} busy"
    if engine.load is not None:
        text += f", {engine.load:.0%} load: {'FALLING BEHIND' if engine.load > 1 else 'keeping up'}"
    return text


def _disk(disk: DiskStatus) -> str:
    text = f"Disk: {format_bytes(disk.free_bytes)} free"
    if disk.bytes_per_day:
        text += f". If recorded all the time, footage takes {format_bytes(disk.bytes_per_day)} a day"
    if disk.days_until_full is not None:
        text += f", and fills it in {disk.days_until_full:,.1f} days"
    return f"{text}.\n{_retention(disk)}"


def _retention(disk: DiskStatus) -> str:
    limits = disk.limits
    kept = _limits(limits)
    if limits.episodes_max_age_us:
        kept.append(f"episodes' video for up to {format_duration(limits.episodes_max_age_us)}")
    kept += [f"{format_bytes(limits.keep_free_bytes)} free"] if limits.keep_free_bytes else []
    lines = [f"Retention: {'keeps ' + ', '.join(kept) if kept else 'no overall limit'}."]
    lines += [f"  For {name}: {', '.join(_limits(own))}." for name, own in limits.by_camera.items()]
    for kind, kept_us in zip(KINDS, (disk.originals_kept_us, disk.video_kept_us), strict=True):
        age_us = limits.of(kind).max_age_us
        if kept_us is not None and not (age_us and kept_us > 0.99 * age_us):
            short = f", not {format_duration(age_us)}" if age_us else ""
            lines.append(f"  At this rate it holds about {_roughly(kept_us)} of {kind}{short}.")
    return "\n".join(lines)


def _limits(limits: CameraLimits) -> list[str]:
    found = []
    for kind in KINDS:
        limit = limits.of(kind)
        found += [f"{kind} for up to {format_duration(limit.max_age_us)}"] if limit.max_age_us else []
        found += [f"up to {format_bytes(limit.max_bytes)} of {kind}"] if limit.max_bytes else []
    return found


def _roughly(length_us: int) -> str:
    units_us = [unit_us for unit_us in (60 * SECOND, HOUR, DAY) if 2 * unit_us <= length_us]
    unit_us = max(units_us, default=SECOND)
    return format_duration(round(length_us / unit_us) * unit_us)


def _state(camera: CameraStatus) -> list[object]:
    return [
        camera.name,
        camera.health,
        camera.contact_us and format_time(camera.contact_us),
        format_bytes(camera.backlog_bytes),
        camera.engine and f"{camera.engine}, {camera.fps} fps",
        camera.render_speed and f"{camera.render_speed:g}× real time",
        format_duration(camera.waiting_us) if camera.waiting_us else "nothing",
    ]


def _uplink(camera: CameraStatus, uplink: Uplink) -> list[object]:
    return [
        camera.name,
        *map(format_bytes, (uplink.day_bytes, uplink.month_bytes)),
        *(size and f"{format_bytes(size)}/month" for size in (uplink.forecast_bytes, uplink.allowed_bytes)),
        camera.quality,
        camera.ring and format_time(camera.ring.start_us),
    ]


def _totals(camera: CameraStatus) -> list[object]:
    return [
        camera.name,
        camera.events,
        camera.invalid_events,
        camera.dropped_events,
        *map(format_bytes, (camera.original_bytes, camera.video_bytes, camera.bytes_per_day)),
        camera.end_us and format_time(camera.end_us),
    ]
