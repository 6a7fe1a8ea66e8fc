"""Encodes scenario results as JUnit XML."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from offhook.loadtest.scenarios.runner import ScenarioResult

_INVALID_XML_CHARACTER = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def encode_junit(results: Sequence[ScenarioResult], duration_s: float) -> bytes:
    counts = Counter(result.status for result in results)
    totals = {
        "tests": len(results),
        "failures": counts["failed"],
        "errors": counts["error"],
        "time": f"{duration_s:.3f}",
    }
    attributes = {"name": "offhook"} | {name: str(value) for name, value in totals.items()}
    root = Element("testsuites", attributes)
    SubElement(root, "testsuite", attributes, skipped="0").extend(map(_build_test_case, results))
    indent(root)
    document = _INVALID_XML_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n'.encode()


def _build_test_case(result: ScenarioResult) -> Element:
    path = str(result.path)
    test_case = Element("testcase", name=result.name, classname=path, file=path, time=f"{result.duration_s:.3f}")
    if result.status != "passed":
        tag = "failure" if result.status == "failed" else "error"
        SubElement(test_case, tag, message=result.message).text = "\n".join([result.message, *result.details])
    if result.audio_path:  # Jenkins and GitLab link a file that is named in this form.
        SubElement(test_case, "system-out").text = f"[[ATTACHMENT|{result.audio_path}]]"
    return test_case
