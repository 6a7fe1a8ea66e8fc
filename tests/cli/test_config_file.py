import pytest

from offhook.cli.commands import app
from offhook.errors import OffhookError


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_only_near_miss_variables_cause_warnings(monkeypatch, capsys):
    others = (
        "SERVICE_HOST SERVICE_PORT_HTTP PORT_8080_TCP_ADDR REDIS_PORT STT_PORT VERSION IMAGE SEED URL API_KEY VOICE"
    )
    for name in ["DIAL_ALOW", "APIKEY", "greeting", *others.split()]:
        monkeypatch.setenv(f"OFFHOOK_{name}", "x")
    app.parse_args(["serve"])
    assert [line.split()[-1] for line in capsys.readouterr().err.splitlines()] == [
        "OFFHOOK_API_KEY?",
        "OFFHOOK_DIAL_ALLOW?",
        "OFFHOOK_GREETING?",
    ]


@pytest.mark.parametrize("name", ["play_allow", "dial_allow", "sip_peers"])
@pytest.mark.parametrize("value", ["10.0.0.1,10.0.0.2", "10.0.0.1, 10.0.0.2,", "10.0.0.1 10.0.0.2"])
def test_list_variables_accept_commas_or_spaces(monkeypatch, name, value):
    monkeypatch.setenv(f"OFFHOOK_{name.upper()}", value)
    [settings] = app.parse_args(["serve"])[1].arguments.values()
    assert getattr(settings, name) == ("10.0.0.1", "10.0.0.2")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'api_key = "x"', "Set the variable OFFHOOK_API_KEY"),
        (b"[voice]\nname = 'ryan'", "a section for voice"),
        (b"port = ", "offhook.toml: Invalid value"),
        ("port = 1".encode("utf-16"), "not UTF-8"),
        (b"port = " + b"[" * 5000, "Cannot read offhook.toml"),
    ],
    ids=range(5),
)
def test_invalid_file_error_names_cause(tmp_path, content, cause):
    (tmp_path / "offhook.toml").write_bytes(content)
    with pytest.raises(OffhookError, match=cause):
        app.parse_args(["serve"])


@pytest.mark.parametrize(
    "line",
    [
        "greeting = false",
        "greeting = 2027-01-02",
        'greeting = ["Hello."]',
        "fallback-to = +12025550142",
        "dial-allow = +44",
        'dial-allow = ["+1", +44]',
        'dial-allow = [["+1"]]',
        "llm-model = 3.10",
        "lexicon = 1",
        "stt = false",
        "priority = 1",
        "record = 2",
        "port = 80.5",
        "port = [80]",
        "max-calls = true",
        "keep-days = true",
    ],
)
def test_value_of_wrong_type_names_its_key(tmp_path, line):
    (tmp_path / "offhook.toml").write_text(line)
    with pytest.raises(OffhookError, match=f"In offhook.toml, {line.split()[0]} must be"):
        app.parse_args(["serve"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('greeting = "false"', "false"),
        ('greeting = "None"', "None"),
        ('greeting = "[1]"', "[1]"),
        ('greeting = ""', ""),
        ('fallback_to = "+12025550142"', "+12025550142"),
        ('dial_allow = ["+1", "+44"]', ("+1", "+44")),
        ('dial_allow = "+1,+44"', ("+1", "+44")),
        ("sip_peers = []", ()),
        ("record = true", True),
        ("graphs = false", False),
        ("keep_days = 2", 2),
        ("keep_days = 0.5", 0.5),
        ('port = "81"', 81),
    ],
)
def test_valid_value_is_preserved(tmp_path, line, expected):
    (tmp_path / "offhook.toml").write_text(line)
    [settings] = app.parse_args(["serve"])[1].arguments.values()
    assert getattr(settings, line.split()[0]) == expected
