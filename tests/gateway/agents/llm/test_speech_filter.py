import pytest
from hypothesis import given
from hypothesis import strategies as st

from offhook.gateway.agents.llm.speech_filter import SpeechFilter

CALL = '{"name": "find", "arguments": {"query": "a } \\" b"}}'
HIDDEN = [
    f"<tool_call>{CALL}</tool_call>",
    f"<TOOL_CALL>\n{CALL}\n</TOOL_CALL>",
    "<tool_call><function=find><parameter=day>Friday</parameter></function></tool_call>",
    f"<function=find>{CALL}</function>",
    '<function_calls><invoke name="find">Friday</invoke></function_calls>',
    "<minimax:tool_call>find Friday</minimax:tool_call>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<|tool_call_start|>[find(day=1)]<|tool_call_end|>",
    "<|tool_call>call:find{day:1}<tool_call|>",
    f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    f"```json\n{CALL}\n```",
    "```tool_code\nprint(find())\n```",
    CALL,
    f"[{CALL}]",
    '[find(day="Friday")]',
    'find_booking(day="Friday (late)")',
    "<think>Say [HANG UP] if a < b.</think>",
    "<Thinking>Hm.</Thinking>",
    "< think >Hm.</ think >",
    '<reasoning effort="low">Hm.</reasoning>',
    "<thought>Hm.</thinking>",
    "<seed:think>Hm.</seed:think>",
    "<scratchpad>Hm.</scratchpad>",
    "◁think▷Hm.◁/think▷",
    "[THINK]Hm.[/THINK]",
    "[think]Hm.[/think]",
    "<|begin_of_thought|>Hm.<|end_of_thought|>",
    "<|START_THINKING|>Hm.<|END_THINKING|>",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel>thought\nHm.<channel|>",
    "<思考>嗯。</思考>",
    "<think/>",
    "<!-- Be brief. -->",
    f"[Thinking: {'the caller wants hours, ' * 20}]",
    "<laughs>",
    "<clears throat>",
    "<inner monologue>Hm.</inner monologue>",
    "*sighs softly*",
    "*Sighs*",
    "* sighs *",
    "**clears throat**",
    "_chuckles_",
    "(laughs)",
    "(Long pause)",
    "[chuckles]",
    "[thinking]",
    "[Checks the bookings]",
    "*straightens his tie*",
    "*in a low murmur*",
    "*hausse les épaules*",
    "（笑）",
]
SPOKEN = [
    "It is *really* good.",
    "*Really* good.",
    "*really*",
    "**Friday** at _noon_, ***sharp***.",
    "You can *pause* your plan, or call about a **cough** (with or without fever).",
    "We treat *coughs* and colds at *Bright Smiles* Dental.",
    "*Thanks for calling!* Goodbye.",
    "Come at nine. (closes at noon on Sundays)",
    "We are closed [today], and the code is: [ABC].",
    "[Our site](https://example.com/a_b) has it, as does <https://example.com> or <help@example.com>.",
    "Press * or *69, since 2 * 3 < 7 and a<b.",
    "It fits if width < depth and depth > height.",
    "It *costs nothing*, and *always works*. See [opening hours](https://example.com).",
    "I think that the reason is my_file (see the plan).",
    'Wait <break time="1s"/> for <say-as interpret-as="digits">12</say-as>.',
    "Caller: Ann\n* one\n* two",
    "这个*真的*很好（周五）。",
]


def filter_tokens(tokens, **options):
    speech_filter = SpeechFilter(**options)
    return "".join(map(speech_filter.push, tokens)) + speech_filter.flush(), speech_filter


def get_speech(completion):
    speech = filter_tokens([completion])[0]
    assert filter_tokens(completion)[0] == speech, "one character at a time"
    return speech


@pytest.mark.parametrize("markup", HIDDEN)
def test_markup_is_removed(markup):
    assert get_speech(f"{markup} Yes. {markup} We open at nine. {markup}").split() == [
        "Yes.",
        "We",
        "open",
        "at",
        "nine.",
    ]
    assert get_speech(markup) == ""


@pytest.mark.parametrize("text", SPOKEN)
def test_speech_is_unchanged(text):
    assert get_speech(text) == text


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("Well, *sighs* it is *really* late [laughs] now.", "Well, it is *really* late now."),
        ("Hm, *pauses* yes.", "Hm, yes."),
        ("So *Laughs* it is *takes a deep breath* (pause) late [sniffles] now.", "So it is late now."),
        ("Well, *drums fingers* no.", "Well, no."),
        (f"[TOOL_CALLS] [{CALL}] Yes.", "Yes."),
        ("Thought: I should agree.\nAnswer: Yes.", "Yes."),
        ("<answer>Yes.</answer>", "Yes."),
        ("Assistant: Yes.\nUser: Thanks.", "Yes."),
        ("<|im_start|>assistant\nYes.<|im_end|>\n<|im_start|>user\nThanks.", "Yes."),
        ("Yes.<end_of_turn>Thanks.", "Yes."),
        ("Yes. <think>Never closed.", "Yes."),
        (f"Yes. [TOOL_CALLS]find[ARGS]{CALL}", "Yes."),
        (f"Yes. <|python_tag|>{CALL}", "Yes."),
        ("Yes. <tool_ca", "Yes."),
        ('Yes. {"name": "fi', "Yes."),
        ("Yes. *sighs soft", "Yes."),
        ("```text\nYes.\n```", "Yes."),
    ],
)
def test_markup_in_context(completion, expected):
    assert get_speech(completion).split() == expected.split()


def test_plain_speech_is_not_withheld():
    speech_filter = SpeechFilter()
    assert [speech_filter.push(token) for token in ("Sure", ",", " at nine.")] == ["Sure", ",", " at nine."]


@pytest.mark.parametrize("marker", ["[HANG UP]", "[hang up]", "[HANG_UP]", "<hangup>"])
def test_hang_up_marker_ends_completion(marker):
    speech, speech_filter = filter_tokens(f"Bye. {marker} More.")
    assert speech == "Bye. " and speech_filter.requests_hang_up


@pytest.mark.parametrize(
    ("completion", "started_in_reasoning"),
    [("Hm, [HANG UP]?</think>Yes.", True), ("<think>Hm.</think>Yes.", False), ("Yes.", False)],
)
def test_reasoning_opened_by_chat_template(completion, started_in_reasoning):
    speech, speech_filter = filter_tokens(completion, may_start_in_reasoning=True)
    assert (speech, speech_filter.started_in_reasoning) == ("Yes.", started_in_reasoning)


FRAGMENTS = st.sampled_from([*HIDDEN, *SPOKEN, "[HANG UP]", *'<>[]{}()*_`"\\\n a|\0'])


@given(st.lists(FRAGMENTS, max_size=8).map("".join), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_output_is_independent_of_token_boundaries(completion, token_lengths):
    completion = f"<think></think>{completion}"  # Text before an unopened closing tag depends on when it arrives.
    tokens = []
    remaining = completion
    while remaining:
        length = token_lengths[len(tokens) % len(token_lengths)]
        tokens.append(remaining[:length])
        remaining = remaining[length:]
    speech, speech_filter = filter_tokens(tokens)
    expected_speech, expected_filter = filter_tokens([completion])
    assert (speech, speech_filter.requests_hang_up) == (expected_speech, expected_filter.requests_hang_up)
