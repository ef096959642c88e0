"""Summarize production scores by period, and raise an alert when a metric drops."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import numpy as np

from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import digest
from gaugeline.db.store import Store
from gaugeline.integrations.models import Notice
from gaugeline.integrations.notifications import notify
from gaugeline.lib.stats.means import mean
from gaugeline.lib.stats.sequential import detect_drop, level_for
from gaugeline.traces.models import Alert, MetricSummary, Period, ProductionTrend
from gaugeline.traces.options import TrendOptions
from gaugeline.traces.queries import MetricKey, ProductionQueries

MAX_ALERT_SCORES = 200_000  # the newest scores of a metric that are searched for a drop
MAX_PERIODS = 400
_STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
DAY_MS = 86_400_000

ScoreCounts = Counter[tuple[float | None, bool | None]]  # by value, and whether it passed


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def summarize(counts: ScoreCounts) -> MetricSummary:
    values = np.array([value for value, _ in counts.elements() if value is not None])
    failed = sum(count for (_, passed), count in counts.items() if passed is False)
    found = MetricSummary(scored=len(values), failed=failed, unscored=counts.total() - len(values))
    if len(values):
        level = mean(values, np.full(len(values), 1 / len(values)))
        found.score, found.low, found.high = 100 * level.value, 100 * level.low, 100 * level.high
    return found


def production_trend(store: Store, series: str, options: TrendOptions) -> ProductionTrend:
    """Summarize the last periods of a series. An empty `series` means the latest."""
    metric, by, last = options.metric, options.by, options.last
    if not 1 <= last <= MAX_PERIODS:
        raise InputError("a trend has from 1 to {limit} periods", code="periods_out_of_range", limit=MAX_PERIODS)
    now = datetime.now().astimezone()
    start = now.replace(hour=now.hour if by == "hour" else 0, minute=0, second=0, microsecond=0)
    start -= timedelta(days=now.weekday() if by == "week" else 0) + (last - 1) * _STEPS[by]
    metric_keys = ProductionQueries.of(store).metric_keys()
    known = list(dict.fromkeys(each.series for each in metric_keys))
    if series and series not in known:
        message = "no trace was scored by {series!r}"
        raise NotFound(message, code="unknown_series", series=series, hint=suggest(series, known))
    series = series or next(iter(known), "")
    names = list(dict.fromkeys(each.metric for each in metric_keys if each.series == series))
    if metric and metric not in names:
        message = "no trace was scored on {metric!r}"
        raise NotFound(message, code="unknown_production_metric", metric=metric, hint=suggest(metric, names))
    metrics: dict[str, list[Period]] = {name: [] for name in names if metric in ("", name)}
    for key in reversed(metric_keys):
        if key.series == series and key.metric in metrics:
            metrics[key.metric] += period_summaries(store, key, start, _STEPS[by])
    alerts = ProductionQueries.of(store).alerts(series)
    return ProductionTrend(
        series=series,
        metrics={name: sorted(found, key=lambda each: each.since) for name, found in metrics.items()},
        alerts=[each for each in alerts if each.until >= start and each.metric in metrics],
        all_series=sorted(known),
        all_metrics=names,
    )


def period_summaries(store: Store, key: MetricKey, start: datetime, step: timedelta) -> list[Period]:
    period_counts: defaultdict[int, ScoreCounts] = defaultdict(Counter)
    rows = ProductionQueries.of(store).period_counts(key, milliseconds(start), step // timedelta(milliseconds=1))
    for number, value, passed, count in rows:
        period_counts[int(number)][value, passed] = count
    return [
        Period(**dict(summarize(counts)), since=start + n * step, until=start + (n + 1) * step, signature=key.signature)
        for n, counts in sorted(period_counts.items())
    ]


def check_for_drop(store: Store, key: MetricKey, metrics: int, seen_until: int | None) -> Alert | None:
    """Store and send an alert if the metric has dropped.

    `seen_until` is the time of the newest trace that an earlier check saw, and `metrics` is how many are checked.
    """
    queries = ProductionQueries.of(store)
    alerts = (each for each in queries.alerts(key.series) if (each.metric, each.signature) == key[1:])
    if not (rows := queries.newest(key, max((each.settled_ms for each in alerts), default=0), MAX_ALERT_SCORES)):
        return None
    times, values = [at for at, _ in rows], np.array([value for _, value in rows], dtype=float)
    if not (drop := detect_drop(values, level_for((times[-1] - (seen_until or times[0])) / DAY_MS, metrics))):
        return None
    earlier, recent = values[-drop.recent - drop.earlier : -drop.recent], values[-drop.recent :]
    earlier, recent = earlier[~np.isnan(earlier)], recent[~np.isnan(recent)]
    alert = Alert(
        **key._asdict(),
        id=digest([*key, times[-1]])[:12],
        at=datetime.now(UTC),
        since=datetime.fromtimestamp(times[-drop.recent] // 1000, UTC),
        until=datetime.fromtimestamp(times[-1] // 1000 + 1, UTC),
        before=100 * earlier.mean(),
        score=100 * recent.mean(),
        earlier=len(earlier),
        traces=len(recent),
        p=drop.p,
        settled_ms=times[-drop.recent // 2],  # the newer half surely lies after the drop, and so is the new normal
    )
    queries.add_alert(alert)
    notify(store, _notice(alert), once=f"alert:{alert.id}")
    return alert


def _notice(alert: Alert) -> Notice:
    since, before, now = f"{alert.since.astimezone():%Y-%m-%d %H:%M %z}", f"{alert.before:.1f}", f"{alert.score:.1f}"
    return Notice(
        event="alert",
        title=f"{alert.series}: {alert.metric} fell from {before} to {now} in production",
        lines=[f"On {alert.traces:,} traces since {since}, against {alert.earlier:,} before them."],
        zh_title=f"{alert.series}：线上指标 {alert.metric} 从 {before} 降至 {now}",
        zh_lines=[f"依据 {since} 以来的 {alert.traces:,} 条链路，对比此前的 {alert.earlier:,} 条。"],
        page=f"/production?{urlencode({'series': alert.series, 'metric': alert.metric})}",
        facts=alert.model_dump(mode="json", exclude={"settled_ms"}),
    )
