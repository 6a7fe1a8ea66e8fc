"""Declares each command's flags. Implementations are imported lazily, so that --help is fast."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, config, validators

from offhook.cli.address import LOCAL, Address
from offhook.cli.campaign_options import CampaignFlags
from offhook.cli.config_file import read_config_file
from offhook.cli.scenario_command import scenario_command
from offhook.cli.voices import voices
from offhook.errors import OffhookError
from offhook.loadtest.options import CallOptions, SpeechOptions
from offhook.settings import DATA_DIR, CallSettings, EngineSettings, Settings, SpeechSettings
from offhook.synthesis import MAX_SPEED, MIN_SPEED

app = App(
    name="offhook",
    help="A self-hosted voice gateway for phone calls.",
    config=[config.Env("OFFHOOK_", command=False, show=False), read_config_file],
)
AS_FLAGS = Parameter(name="*")
AS_LOAD_FLAGS = Parameter(name="*", negative="")
Output = Annotated[Path, Parameter(alias="-o")]


@app.command(name="serve")
def serve_command(*, settings: Annotated[Settings | None, AS_FLAGS] = None) -> None:
    """Run the gateway and the engine."""
    from offhook.cli.loop import run_event_loop
    from offhook.cli.serve import run_gateway

    run_event_loop(run_gateway(settings or Settings()))


@app.command(name="demo")
def demo_command(
    *, output: Output = Path("call.wav"), settings: Annotated[CallSettings | None, AS_FLAGS] = None
) -> None:
    """Start a gateway, call it with a simulated caller who barges in, and save the call.

    Parameters
    ----------
    output
        The recording: the caller on the left, and the agent on the right.
    """
    from offhook.cli.demo import run_demo
    from offhook.cli.loop import run_event_loop

    run_event_loop(run_demo(settings or CallSettings(), output), log_level="WARNING")


@app.command(name="say")
def say_command(
    text: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    speed: Annotated[float, Parameter(validator=validators.Number(gte=MIN_SPEED, lte=MAX_SPEED))] = 1,
    seed: int = 0,
    temperature: Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=10))] = None,
    max_seconds: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=1e6))] = None,
    dry_run: Annotated[bool, Parameter(negative="")] = False,
    raw: Annotated[bool, Parameter(negative="")] = False,
    settings: Annotated[SpeechSettings | None, AS_FLAGS] = None,
    address: Address = LOCAL,
) -> None:
    """Speak into a file.

    Parameters
    ----------
    text
        What to say, or - to read standard input.
    output
        The file. Its extension picks the format: .wav, .flac, .mp3, .ogg, .opus or .aac.
    speed
        From 0.25 to 4 times as fast, at the same pitch.
    seed
        With Qwen3-TTS, the same seed gives the same speech.
    temperature
        The sampling temperature. 0 is greedy in every stage.
    max_seconds
        Truncate the audio at this duration.
    dry_run
        Only print the words that would be spoken. No model is loaded.
    raw
        Speak the text as it is written, and keep the silence before the first word.
    """
    import asyncio

    from offhook.cli.say import get_spoken_text, synthesize_to_file

    settings = settings or SpeechSettings()
    voice = replace(settings.default_voice, seed=seed, temperature=temperature, speed=speed)
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    if not text.strip():
        raise OffhookError("There is no text to say.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise OffhookError("The text is not valid UTF-8.")
    if dry_run:
        print(get_spoken_text(text, settings, voice.language, raw=raw))
    elif output:
        asyncio.run(synthesize_to_file(text, output, settings, voice, address, max_seconds, raw=raw))
    else:
        raise OffhookError("Give a file to speak into with -o, or use --dry-run.")


@app.command(name="call")
def call_command(
    to: str,
    /,
    *,
    from_: Annotated[str, Parameter(name="--from")],
    greeting: str | None = None,
    voice: str | None = None,
    language: str | None = None,
    voicemail: str | None = None,
    idempotency_key: str | None = None,
    address: Address = LOCAL,
) -> None:
    """Place a call through a running gateway, and follow it to its end.

    Parameters
    ----------
    to
        A number with its country code, or a SIP URI.
    from_
        One of your account's numbers.
    greeting
        What the call opens with.
    voice
        The speaker.
    language
        The language.
    voicemail
        What to leave on an answering machine.
    idempotency_key
        Running the command again with the same one follows the first call, and dials no other.
    """
    import asyncio

    from offhook.cli.call import place_and_follow_call

    options = {"greeting": greeting, "voice": voice, "language": language, "voicemail": voicemail}
    asyncio.run(place_and_follow_call(address, {"to": to, "from": from_, **options}, idempotency_key))


@app.command(name="campaign")
def campaign_command(
    file: Path | None = None,
    /,
    *,
    output: Output = Path("results.csv"),
    resume: str | None = None,
    flags: CampaignFlags | None = None,
    address: Address = LOCAL,
) -> None:
    """Call each row of a spreadsheet through a running gateway, and save the results.

    Parameters
    ----------
    file
        A CSV or xlsx file with a column named phone. Its other columns are the agent's variables.
    output
        The results, as .csv or .xlsx.
    resume
        The id of a campaign to continue and follow, in place of a file.
    """
    import asyncio

    from offhook.cli.campaign import run_campaign

    asyncio.run(run_campaign(address, file, flags or CampaignFlags(), output, resume))


@app.command(name="verify")
def verify_command(*, whisper: str | None = None, settings: Annotated[EngineSettings | None, AS_FLAGS] = None) -> None:
    """Check the optimized path against the reference path on this machine, and time it.

    Parameters
    ----------
    whisper
        The hub id or directory of the model that transcribes a trained model's speech.
    """
    from offhook.engine.verify.report import verify_model

    verify_model(whisper=whisper, **vars(settings or EngineSettings()))


@app.command(name="doctor")
def doctor_command(*, settings: Annotated[Settings | None, AS_FLAGS] = None) -> None:
    """Check the settings, GPU, models, Redis, public URL, agent and Twilio account, and say how to fix each."""
    from offhook.cli.doctor import run_doctor
    from offhook.cli.loop import run_event_loop

    run_event_loop(run_doctor(settings or Settings()), log_level="ERROR")


app.command(scenario_command, name="test")
app.command(voices)
loadtest = app.command(App(name="loadtest", help="Put load on a server, and measure it at the client."))


@loadtest.command(name="speech")
def loadtest_speech_command(
    url: str, /, *, options: Annotated[SpeechOptions | None, AS_LOAD_FLAGS] = None, data_dir: Path = DATA_DIR
) -> None:
    """Put open-loop load on any OpenAI-compatible speech server.

    Parameters
    ----------
    url
        The server, such as http://127.0.0.1:8080. Its key is taken from OFFHOOK_API_KEY.
    data_dir
        The directory with a local gateway's key, used if OFFHOOK_API_KEY is unset.
    """
    from offhook.cli.loadtest import run_speech_command

    run_speech_command(url, options or SpeechOptions(), data_dir)


@loadtest.command(name="calls")
def loadtest_calls_command(
    url: str, /, *, options: Annotated[CallOptions | None, AS_LOAD_FLAGS] = None, data_dir: Path = DATA_DIR
) -> None:
    """Run concurrent simulated phone calls against a gateway.

    Parameters
    ----------
    url
        The gateway, such as http://127.0.0.1:8080. Its key is taken from OFFHOOK_API_KEY.
    data_dir
        The directory with a local gateway's key, used if OFFHOOK_API_KEY is unset.
    """
    from offhook.cli.loadtest import run_calls_command

    run_calls_command(url, options or CallOptions(), data_dir)
