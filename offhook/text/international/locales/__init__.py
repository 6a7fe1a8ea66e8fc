"""The nine languages that Qwen3-TTS speaks besides English."""

from offhook.text.international.locales.chinese import CHINESE
from offhook.text.international.locales.french import FRENCH
from offhook.text.international.locales.german import GERMAN
from offhook.text.international.locales.italian import ITALIAN
from offhook.text.international.locales.japanese import JAPANESE
from offhook.text.international.locales.korean import KOREAN
from offhook.text.international.locales.portuguese import PORTUGUESE
from offhook.text.international.locales.russian import RUSSIAN
from offhook.text.international.locales.spanish import SPANISH

LOCALES = {
    locale.code: locale for locale in (CHINESE, FRENCH, GERMAN, ITALIAN, JAPANESE, KOREAN, PORTUGUESE, RUSSIAN, SPANISH)
}
