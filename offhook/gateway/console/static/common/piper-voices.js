// The Piper voices that forms offer besides the loaded ones: a selection for the languages that Offhook normalizes.

const SPEAKERS = {
  en_US: "ljspeech amy joe john kristin lessac norman ryan",
  en_GB: "alan alba cori",
  de_DE: "thorsten kerstin",
  es_ES: "davefx",
  es_MX: "ald",
  fr_FR: "siwis tom",
  it_IT: "paola",
  pt_BR: "faber cadu",
  ru_RU: "irina dmitri",
  zh_CN: "huayan",
};

export const PIPER_VOICES = Object.entries(SPEAKERS).flatMap(([locale, speakers]) =>
  speakers.split(" ").map((speaker) => `${locale}-${speaker}-medium`),
);
