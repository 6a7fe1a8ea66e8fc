"""The gateway's own messages, in each of Qwen3-TTS's languages. A language model wrote the translations."""

from typing import NamedTuple


class Announcements(NamedTuple):
    please_wait: str
    please_repeat: str
    still_there: str
    goodbye_to_silence: str
    goodbye_at_time_limit: str
    nobody_answered: str
    failure: str


ENGLISH = Announcements(
    "One moment, please.",
    "Sorry, I did not catch that. Could you say it again?",
    "Are you still there?",
    "I cannot hear you, so I will hang up now. Goodbye.",
    "Sorry, this call has reached its time limit. Goodbye.",
    "Sorry, I could not put you through.",
    "Sorry, something has gone wrong on our side.",
)
TRANSLATIONS = {
    "Chinese": Announcements(
        "请稍等。",
        "抱歉，我没有听清。请您再说一遍好吗？",
        "请问您还在吗？",
        "我听不到您的声音，先挂断电话了。再见。",
        "抱歉，本次通话已达到时间上限。再见。",
        "抱歉，未能为您接通。",
        "抱歉，我们这边出现了问题。",
    ),
    "French": Announcements(
        "Un instant, s'il vous plaît.",
        "Pardon, je n'ai pas compris. Pouvez-vous répéter ?",
        "Êtes-vous toujours là ?",
        "Je ne vous entends pas, je vais donc raccrocher. Au revoir.",
        "Cet appel a atteint sa durée maximale. Au revoir.",
        "Je n'ai malheureusement pas pu vous mettre en relation.",
        "Nous sommes désolés, un problème est survenu de notre côté.",
    ),
    "German": Announcements(
        "Einen Moment, bitte.",
        "Entschuldigung, das habe ich nicht verstanden. Könnten Sie es bitte wiederholen?",
        "Sind Sie noch da?",
        "Ich kann Sie nicht hören und lege jetzt auf. Auf Wiederhören.",
        "Dieses Gespräch hat leider die maximale Dauer erreicht. Auf Wiederhören.",
        "Ich konnte Sie leider nicht verbinden.",
        "Entschuldigung, bei uns ist ein Fehler aufgetreten.",
    ),
    "Italian": Announcements(
        "Un momento, per favore.",
        "Mi scusi, non ho capito. Può ripetere?",
        "È ancora in linea?",
        "Non la sento, quindi chiudo la chiamata. Arrivederci.",
        "Mi dispiace, la chiamata ha raggiunto la durata massima. Arrivederci.",
        "Mi dispiace, non è stato possibile trasferire la chiamata.",
        "Ci dispiace, si è verificato un problema da parte nostra.",
    ),
    "Japanese": Announcements(
        "少々お待ちください。",
        "申し訳ございません、聞き取れませんでした。もう一度お願いできますか？",
        "もしもし、聞こえていらっしゃいますか？",
        "お声が聞こえませんので、お電話を終了いたします。失礼いたします。",
        "申し訳ございません、通話時間の上限に達しました。失礼いたします。",
        "申し訳ございません、おつなぎできませんでした。",
        "申し訳ございません、こちらで問題が発生しました。",
    ),
    "Korean": Announcements(
        "잠시만 기다려 주세요.",
        "죄송합니다, 잘 듣지 못했습니다. 다시 말씀해 주시겠어요?",
        "여보세요, 듣고 계신가요?",
        "목소리가 들리지 않아 통화를 종료하겠습니다. 안녕히 계세요.",
        "죄송합니다, 최대 통화 시간이 지났습니다. 안녕히 계세요.",
        "죄송합니다, 연결해 드리지 못했습니다.",
        "죄송합니다, 저희 쪽에 문제가 발생했습니다.",
    ),
    "Portuguese": Announcements(
        "Um momento, por favor.",
        "Desculpe, não entendi. Pode repetir?",
        "Ainda está aí?",
        "Não consigo ouvir a sua voz, por isso vou desligar. Até logo.",
        "Desculpe, esta chamada atingiu o limite de tempo. Até logo.",
        "Desculpe, não foi possível transferir a sua chamada.",
        "Desculpe, ocorreu um problema do nosso lado.",
    ),
    "Russian": Announcements(
        "Одну минуту, пожалуйста.",
        "Извините, вас плохо слышно. Повторите, пожалуйста.",
        "Вы ещё на линии?",
        "Я вас не слышу, поэтому завершаю звонок. До свидания.",
        "Извините, время звонка истекло. До свидания.",
        "К сожалению, не удалось вас соединить.",
        "Извините, у нас произошла ошибка.",
    ),
    "Spanish": Announcements(
        "Un momento, por favor.",
        "Perdone, no le he entendido. ¿Puede repetirlo?",
        "¿Sigue ahí?",
        "No le oigo, así que voy a colgar. Adiós.",
        "Lo siento, esta llamada ha alcanzado su límite de tiempo. Adiós.",
        "Lo siento, no he podido transferir su llamada.",
        "Lo sentimos, ha ocurrido un problema por nuestra parte.",
    ),
}


def get_announcements(language: str | None) -> Announcements:
    return TRANSLATIONS.get(language or "", ENGLISH)
