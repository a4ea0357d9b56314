"""A range of any length, summarised at about the resolution at which it will be drawn."""

from dataclasses import dataclass

from evreel.core.ranges import ALL_TIME, bridged, hull
from evreel.core.time import TimeRange
from evreel.footage.listing import camera_names
from evreel.footage.motion import MotionRegion
from evreel.footage.thrift import thrifty_time
from evreel.store.archive import Archive
from evreel.store.index import activity
from evreel.store.model import Gap


@dataclass(frozen=True)
class Lane:
    """One camera. `activity` has the bins with footage, and `doubtful` the clips that failed a check.

    `thrifty` is video from a small version. Of that, the device still has the originals of `pullable`, and
    those of `requested` are on their way. In `overlapping`, the run that is shown hides another.
    """

    camera: str
    spans: list[TimeRange]
    gaps: list[Gap]
    doubtful: list[TimeRange]
    doubtful_clock: list[TimeRange]
    activity: list[activity.Bin]
    thrifty: list[TimeRange]
    pullable: list[TimeRange]
    requested: list[TimeRange]
    overlapping: list[TimeRange]


@dataclass(frozen=True)
class Timeline:
    """Spans and gaps that are shorter than a bin may be merged with their neighbours."""

    bin_us: int
    lanes: list[Lane]


def timeline(
    archive: Archive, camera: str | None, period: TimeRange, bins: int, region: MotionRegion
) -> Timeline:
    """Summarise the range in about `bins` steps. An open end reaches as far as the footage does."""
    if period.start_us == ALL_TIME.start_us or period.end_us == ALL_TIME.end_us:
        whole = hull([found.period for found in archive.cameras() if found.period] or [TimeRange(0, 1)])
        period = period.overlap(whole) or whole
    bin_us, grain_us = activity.bin_length_us(period, bins), max(1, period.duration_us // bins)

    def lane(name: str) -> Lane:
        whole_bins = TimeRange(period.start_us - bin_us, period.end_us + bin_us)
        with archive.shown_activity(name, whole_bins) as (db, camera_id):
            doubtful = activity.doubtful(db, camera_id, period, grain_us)
            counts = activity.bins(db, camera_id, period, bin_us, region.cells(db, camera_id))
        spans = archive.spans(name, period, grain_us=grain_us)
        unchecked = [span.period for span in spans if span.doubtful_clock]
        gaps = archive.gaps(name, period, grain_us=grain_us)
        thrift = vars(thrifty_time(archive, name, period, grain_us))
        video = [span.period for span in spans]
        overlapping = bridged(archive.overlapping(name, period), grain_us)
        return Lane(name, video, gaps, doubtful, unchecked, counts, **thrift, overlapping=overlapping)

    return Timeline(bin_us, [lane(name) for name in camera_names(archive, camera)])
