"""A large Whisper whose output is checked by a small one.

large-v3-turbo writes no captions. It decodes "Bye." from a laugh, with the same confidence as from the word.
"""

from collections.abc import Sequence

from offhook.recognition.hypothesis import Hypothesis
from offhook.recognition.recognizer import RecognitionRequest, Recognizer
from offhook.recognition.whisper.recognizer import WhisperRecognizer


class ScreenedWhisper(Recognizer):
    def __init__(self, large: Recognizer, small: WhisperRecognizer) -> None:
        self._large = large
        self._small = small
        self.max_batch_size = large.max_batch_size

    def recognize(self, requests: Sequence[RecognitionRequest]) -> list[Hypothesis]:
        return self._small.check_hypotheses(requests, self._large.recognize(requests))
