"""Unit tests of modules whose results the page does not expose. They share one page, which is slow to open."""

import numpy as np

from offhook.codecs import mulaw

COUNT_FRAMES_TO_MARKS = """async () => {
    const device = new (await import("./console/phone/audio-device.js")).AudioDevice();
    await device.open(() => {});
    const next = (type) => new Promise((resolve) => device.addEventListener(type, resolve));
    let frames = 0;
    device.addEventListener("frame", ({ detail }) => (frames += detail.isPlaying));
    device.enqueueAudio(new Uint8Array(1600));
    device.enqueueMark("played");
    const played = [(await next("mark")).detail.mark, frames];
    device.enqueueAudio(new Uint8Array(8000 * 600));
    device.enqueueMark("dropped");
    device.clear();
    return [played, [(await next("mark")).detail.mark, (await next("frame")).detail.isPlaying]];
}"""
CONVERT_EVERY_BYTE = """async () => {
    const { encodeMulaw, decodeMulaw } = await import("./console/common/mulaw.js");
    const samples = Array.from({ length: 256 }, (_, byte) => decodeMulaw(byte));
    return [samples, samples.map(encodeMulaw)];
}"""
AGGREGATE_SCRAPES = """async (scrapes) => {
    const { parseScrape } = await import("./console/health/scrape.js");
    const { History, computeTotal, computeFirstAudioPercentile } = await import("./console/health/history.js");
    const history = new History();
    scrapes.forEach((text, index) => history.addScrape(parseScrape(text), 2000 * index));
    const samples = history.groupByInterval(10_000).flat();
    history.addFailure(7000);
    const duringOutage = history.current ?? null;
    history.addScrape(parseScrape(scrapes.at(-1)), 8000);
    return {
        calls: samples.map((sample) => sample.calls),
        after_a_failure: [duringOutage, history.current.calls],
        underruns: computeTotal(samples, "underruns"),
        first_audio: [50, 95].map((percent) => computeFirstAudioPercentile(samples, "call", percent)),
    };
}"""

RENDER_TURNS = """async (call) => {
    const container = document.createElement("div");
    (await import("./console/calls/turns.js")).showTurns(container, call, {});
    const readTurn = (turn) => ["strong", ".badge"].map((part) => turn.querySelector(part)?.innerText);
    return [...container.children].map(readTurn);
}"""


def create_reply(at_ms, first_audio_ms, **fields):
    return {"role": "agent", "text": "Hi.", "heard": "", "at_ms": at_ms, "first_audio_ms": first_audio_ms} | fields


def format_scrape(node, *, calls, underruns, fast, slow):
    """Format a scrape with `fast` first-audio latencies under 100 ms, and `slow` ones of 100 to 200 ms."""
    buckets = {"0.1": fast, "0.2": fast + slow, "+Inf": fast + slow}
    lines = [f'offhook_first_audio_seconds_bucket{{le="{le}",source="call"}} {count}' for le, count in buckets.items()]
    lines += [f"offhook_calls {calls}", "offhook_queue_depth 0.0", f"offhook_underruns_total {underruns}"]
    return "\n".join([*lines, f"process_start_time_seconds {node}"])


async def test_marks_mulaw_health_aggregation_and_turn_states(gateway, open_console):
    page = await open_console(gateway)
    (played, frames), dropped = await page.evaluate(COUNT_FRAMES_TO_MARKS)
    assert played == "played" and frames in (9, 10)
    assert dropped == ["dropped", False]

    samples, encoded = await page.evaluate(CONVERT_EVERY_BYTE)
    np.testing.assert_allclose(samples, mulaw.decode(bytes(range(256))), atol=1e-4)
    np.testing.assert_allclose(samples, mulaw.decode(bytes(encoded)), atol=1e-4)

    scrapes = [
        format_scrape("1.7e+09", calls=2, underruns=900, fast=5000, slow=0),
        format_scrape("1.8e+09", calls=3, underruns=0, fast=0, slow=0),
        format_scrape("1.7e+09", calls=2, underruns=901, fast=5010, slow=0),
        format_scrape("1.8e+09", calls=1, underruns=2, fast=0, slow=10),
    ]
    assert await page.evaluate(AGGREGATE_SCRAPES, scrapes) == {
        "calls": [2, 5, 5, 3],
        "after_a_failure": [None, 1],
        "underruns": 3,
        "first_audio": [100, 190],
    }

    # The first session crashed during the second reply, and another session resumed the call at 10 s.
    call = {
        "status": "in-progress",
        "answered_at": "2027-01-02T10:00:00Z",
        "session_started_at": "2027-01-02T10:00:10Z",
    }
    call["turns"] = [
        create_reply(0, 90, heard="Hi."),
        create_reply(5000, 90),
        create_reply(6000, None, author="operator"),
        create_reply(10_000, 90, author="gateway"),
        create_reply(11_000, None),
    ]
    assert await page.evaluate(RENDER_TURNS, call) == [
        ["Agent", None],
        ["Agent", "Cut off; how much was heard is unknown"],
        ["Supervisor", "Not spoken"],
        ["Gateway", "Speaking"],
        ["Agent", "Queued"],
    ]
