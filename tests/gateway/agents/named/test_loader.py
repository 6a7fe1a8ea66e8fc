from datetime import UTC

import pytest

from offhook.errors import OffhookError
from offhook.gateway.agents.named.loader import load_agents
from offhook.gateway.agents.named.templates import JinjaTemplate, build_variables
from offhook.settings import Settings
from tests.support.fake_app_agents import write_agents

PREAMBLE = '[agents.first]\nnumbers = ["+12025550177"]\nprompt = """\nspeed = 1\n"""\n[agents.desk]\n'
TOOL = '[[agents.desk.tools]]\nname = "a"\nurl = "http://127.0.0.1"\n'


def load_text(directory, text, **flags):
    return load_agents(Settings(agents=write_agents(directory, text), **flags)).definitions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("greeting = ", "line 7, greeting: Invalid value"),
        ('prompt = """\nHi\n', "line 7, prompt: Unterminated string"),
        ("[agents.first]", "line 7, [agents.first]: Cannot declare"),
        ('greting = "Hi"', "line 7, agents.desk.greting: this key is unknown. The nearest is greeting"),
        ("\n\nspeed = 9", "line 9, agents.desk.speed: "),
        (
            'numbers = [\n"+1 202 555 0177",\n]',
            "line 7, agents.desk.numbers: +12025550177 already belongs to the agent first",
        ),
        ('time_zone = "Mars"', "line 7, agents.desk.time-zone: 'Mars'"),
        ('greeting = "{{ name"', "line 7, agents.desk.greeting: line 1 of the template"),
        ('prompt = "{{ to.__class__ }}"', "line 7, agents.desk.prompt: the attribute __class__"),
        ('agent-url = "ws://127.0.0.1"\nllm-url = "http://127.0.0.1"', "line 8, agents.desk.llm-url: choose one"),
        ('agent-url = "ws://127.0.0.1"\nprompt = "Hi"', "line 8, agents.desk.prompt: only an agent with llm-url"),
        ('transfers.a = "+12025550150"\ntransfers.b = "12"', "line 8, agents.desk.transfers.b: '12' must be a number"),
        (
            'outcome = { Is_Paid = { type = "bool" } }',
            "line 7, agents.desk.outcome.Is_Paid: it is not a valid JSON Schema",
        ),
        ("llm-extra = { stream = false }", "line 7, agents.desk.llm-extra: "),
        ('mcp-servers = ["npx server"]', "line 7, agents.desk.mcp-servers[0]: it must start with http"),
        (TOOL + TOOL, "line 11, agents.desk.tools[1].name: the agent already has"),
        (
            TOOL + '[[agents.desk.tools]]\nname = "b"',
            "line 10, agents.desk.tools[1]: Object missing required field `url`",
        ),
        (TOOL + 'parameters = { "$ref" = "http://127.0.0.1/schema" }', "line 10, agents.desk.tools[0].parameters: "),
        (
            TOOL + "parameters = { properties = { day = { default = 2030-01-31 } } }",
            "line 10, agents.desk.tools[0].parameters: ",
        ),
        ("[agent.x]", "line 7, agent: this key is unknown. The nearest is agents"),
    ],
)
def test_error_names_its_line_and_key(tmp_path, text, expected):
    with pytest.raises(OffhookError) as error:
        load_text(tmp_path, PREAMBLE + text, llm_url="http://127.0.0.1")
    assert expected in str(error.value) and "agents.toml" in str(error.value)


def test_omitted_keys_come_from_the_flags(tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "sesame")
    text = '[agents.a]\n[agents.b]\nllm-url = "http://127.0.0.1:2"\nllm-api-key-variable = "OTHER_KEY"\n'
    agents = load_text(tmp_path, text, agent_url="ws://127.0.0.1:1", llm_model="small", greeting="{{ 1 }}")
    assert (agents["a"].agent_url, agents["default"].agent_url, agents["b"].agent_url) == ("ws://127.0.0.1:1",) * 2 + (
        None,
    )
    assert (agents["b"].llm.client.model, agents["b"].llm.client.api_key) == ("small", "sesame")
    assert agents["a"].greeting.render({}) == "{{ 1 }}", "a flag is not a template"


def test_values_stay_text():
    template = JinjaTemplate("{{ name }}<break/>{{ missing.x }} {{ from }} {{ now.tzname() }}", is_spoken=True)
    parameters = {"name": "O'Neil & {{ 7*7 }} <break time='9s'/>", "from": "forged"}
    text = template.render(build_variables("+12025550142", "", parameters, UTC))
    assert text == "O'Neil & {{ 7*7 }} < break time='9s'/><break/> +12025550142 UTC"


def test_default_api_key_is_sent_to_one_server(tmp_path, monkeypatch):
    monkeypatch.setenv("OFFHOOK_LLM_API_KEY", "sesame")
    text = '[agents.a]\nllm-url = "http://127.0.0.1:1/other"\n[agents.b]\nllm-url = "http://127.0.0.1:2"\n'
    with pytest.raises(OffhookError, match=r"line 4, agents\.b\.llm-url: OFFHOOK_LLM_API_KEY is sent to .*:1, "):
        load_text(tmp_path, text, llm_url="http://127.0.0.1:1")
    agents = load_text(tmp_path, text + 'llm-api-key-variable = ""', llm_url="http://127.0.0.1:1")
    assert [agents[name].llm.client.api_key for name in "ab"] == ["sesame", ""]
