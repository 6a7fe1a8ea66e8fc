import sys
import time
from concurrent.futures import ThreadPoolExecutor

from offhook.text.languages import get_language_rules
from offhook.text.rewriter import Rewriter


def test_matching_holds_gil():
    def record_switches():
        while is_running:
            switches.append(time.sleep(0))

    def rewrite_text():
        Rewriter(get_language_rules("English").verbalizer).push(
            "Call 555-0142 by 5 p.m. about the $4.75. " * 200, last=True
        )

    rewrite_text()  # The first run opens files.
    switches = []
    is_running = True
    interval_s = sys.getswitchinterval()
    with ThreadPoolExecutor() as pool:
        try:
            sys.setswitchinterval(60)
            pool.submit(record_switches)
            before = len(switches)
            rewrite_text()
            after = len(switches)
        finally:
            is_running = False
            sys.setswitchinterval(interval_s)
    assert after == before
