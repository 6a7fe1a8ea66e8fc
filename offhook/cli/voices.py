"""`offhook voices`: each command's flags. Implementations are imported lazily, so that --help is fast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from offhook.cli.address import LOCAL, Address
from offhook.errors import OffhookError
from offhook.synthesis import Voice

if TYPE_CHECKING:
    from offhook.cli.voice_client import VoiceClient, VoiceSummary

DESIGN_MODEL = "Qwen/Qwen3-TTS-12Hz-1.7B-VoiceDesign"
DESIGN_TEXT = "Thank you for calling. I have your details here, so just tell me what you need, and we will sort it out."

Replace = Annotated[bool, Parameter(negative="", help="Overwrite a saved voice of the same name.")]

voices = App(name="voices", help="Clone, design and manage the saved voices of a running gateway.")


@voices.command(name="add")
def add_voice(
    name: str,
    audio: Path,
    /,
    *,
    consent: Annotated[bool, Parameter(negative="")] = False,
    transcript: str = "",
    replace: Replace = False,
    address: Address = LOCAL,
) -> None:
    """Clone a voice from a recording.

    Parameters
    ----------
    audio
        From 3 to 30 seconds of one person speaking, in any common format.
    consent
        State that the speaker agreed to be cloned. This is required, and recorded.
    transcript
        The recording's exact words. With them the voice is cloned in context, and else by its embedding.
    """
    if not consent:
        raise OffhookError("Give --consent, to state that the speaker agreed to be cloned.")
    _print_saved(_create_client(address).add_voice(name, audio, transcript, replace=replace))


@voices.command(name="design")
def design_command(
    name: str,
    description: str,
    /,
    *,
    text: str | None = None,
    language: str | None = None,
    seed: int = 0,
    design_model: str = DESIGN_MODEL,
    replace: Replace = False,
    address: Address = LOCAL,
) -> None:
    """Render a description once, on this machine's CPU, and save the recording as a cloned voice.

    Parameters
    ----------
    description
        Such as "A calm older man with a low, warm voice".
    text
        What the recording says: 3 to 30 seconds' worth. There is a default in English.
    language
        That text's language, as a name or a tag. By default, English.
    seed
        Another seed gives another person who fits the description.
    design_model
        The hub id or directory of a VoiceDesign model.
    """
    from offhook.cli.voice_design import design_voice
    from offhook.gateway.saved_voices.names import VoiceExistsError, validate_new_name
    from offhook.language_codes import get_language_name

    language = get_language_name(language)
    if text is None and (language or "English").strip().lower() not in ("english", "auto"):
        raise OffhookError(f"Give --text with a sentence or two in {language}.")
    client = _create_client(address)
    name = validate_new_name(name)
    if client.has_voice(name) and not replace:  # Fails before the slow synthesis, as it does if the gateway is down.
        raise VoiceExistsError(name)
    voice = Voice(language=language, instructions=description, seed=seed)
    designed = design_voice(design_model, name, DESIGN_TEXT if text is None else text, voice)
    _print_saved(client.save_voice(designed, replace=replace))


@voices.command(name="list")
def list_voices(*, address: Address = LOCAL) -> None:
    """Show the model's voices and the saved ones."""
    items = _create_client(address).list_voices()
    width = max((len(item.name) for item in items), default=0)
    for item in items:
        print(f"{item.name:{width}}  {item.kind:10}  {item.obstacle or ''}".rstrip())
    if not items:
        print("There are no voices yet. Make one with `offhook voices add`.")


@voices.command(name="export")
def export_voice(name: str, /, *, output: Annotated[Path, Parameter(alias="-o")], address: Address = LOCAL) -> None:
    """Write a saved voice, with its recording, to a JSON file."""
    import msgspec

    output.write_bytes(msgspec.json.format(msgspec.json.encode(_create_client(address).get_voice(name))) + b"\n")


@voices.command(name="import")
def import_voice(file: Path, /, *, name: str | None = None, replace: Replace = False, address: Address = LOCAL) -> None:
    """Save an exported voice.

    Parameters
    ----------
    name
        A name to use in place of the one in the file.
    """
    from offhook.cli.voice_client import read_voice_file

    _print_saved(_create_client(address).save_voice(read_voice_file(file, name), replace=replace))


@voices.command(name="delete")
def delete_voice(name: str, /, *, address: Address = LOCAL) -> None:
    """Delete a saved voice and its recording. Calls that use it fail, even if it is the gateway's default."""
    _create_client(address).delete_voice(name)
    print(f"Deleted {name}. Any call that uses it, by name or as the default, fails at its next sentence.")


def _create_client(address: Address) -> "VoiceClient":
    from offhook.cli.voice_client import VoiceClient

    return VoiceClient(address)


def _print_saved(item: "VoiceSummary") -> None:
    print(f"Saved {item.name} ({item.kind}). {item.obstacle or ''}".rstrip())
