"""Input texts and their expected spoken forms. "|" marks a sentence boundary."""

ENGLISH = {
    # Money
    "It is $1,234.56.": "It is one thousand two hundred thirty-four dollars and fifty-six cents.",
    "$1.00, $0.01, £3.50, €1": "one dollar, one cent, three pounds and fifty pence, one euro",
    "$3.459 or $4.5": "three point four five nine dollars or four point five dollars",
    "$2.5M and $5-10 million": "two point five million dollars and five to ten million dollars",
    "a $35 fee, -$4, $50 CAD": "a thirty-five dollar fee, minus four dollars, fifty Canadian dollars",
    "between $5-$10, or $20/mo": "between five and ten dollars, or twenty dollars per month",
    # Dates and times
    "Tue, Jan. 5, 2027": "Tuesday, January fifth, twenty twenty-seven",
    "2025-01-15": "January fifteenth, twenty twenty-five",
    "12/25/1999": "December twenty-fifth, nineteen ninety-nine",
    "25/12/1999": "December twenty-fifth, nineteen ninety-nine",
    "5 March, March 5-7, the 21st": "the fifth of March, March fifth to seventh, the twenty-first",
    "Mon-Fri, 8:30 a.m.–5 p.m. EST": "Monday to Friday, eight thirty A M to five P M EST",
    "9:00, 9:05, 14:00": "nine o'clock, nine oh five, fourteen hundred",
    "Come at 2 p.m. Dr. Lee is in.": "Come at two P M.|Doctor Lee is in.",
    "the 1990s, 2019-2024": "the nineteen nineties, twenty nineteen to twenty twenty-four",
    "10:45a, 8a-5p, at 2p or 3p": "ten forty-five A M, eight A M to five P M, at two P M or three P M",
    "exit 9a or 9b, from 2p to 5p, at 2p each": "exit 9a or 9b, from 2p to 5p, at 2p each",
    "12/24-1/2, due 3/16": "December twenty-fourth to January second, due March sixteenth",
    "Tues 3/4, or 1/2 at 9": "Tuesday three slash four, or one slash two at nine",
    "Tuesday 1/2 off, by Friday, 3/4 of them": "Tuesday one half off, by Friday, three quarters of them",
    "up by 5p, around 9p": "up by 5p, around 9p",
    "Open 9h00 to 17h30": "Open nine o'clock to seventeen thirty",
    "Dilute 1/20 to 1/5": "Dilute one slash twenty to one slash five",
    "moved from 3/20 to 3/18": "moved from March twentieth to March eighteenth",
    "at 9 30 am, or May 9 10 am": "at nine thirty A M, or May ninth ten A M",
    "10:00 minutes, 1:30 mins": "ten minutes, one minute and thirty seconds",
    "Gates A1-A12, policy A1-A2": "Gates A one to A twelve, policy A one, A two",
    # Medicine
    "lisinopril-HCTZ 20-25 mg": "lisinopril-HCTZ twenty dash twenty-five milligrams",
    "losartan-potassium 25-50 mg": "losartan-potassium twenty-five to fifty milligrams",
    "He is 45 y/o.": "He is forty-five years old.",
    "a 45 y/o on lisinopril 20-25 mg": "a forty-five year old on lisinopril twenty to twenty-five milligrams",
    "1 tab b.i.d. with food. Or T.I.D.": "one tab twice a day with food.|Or three times a day.",
    "5 mg PO q4-6h prn x 10 days": "five milligrams by mouth every four to six hours as needed for ten days",
    "The cap on your bid, P.O. Box 7": "The cap on your bid, P O Box seven",
    "5-325 mg or 5-10 mg": "five dash three hundred twenty-five milligrams or five to ten milligrams",
    "from 2-40 mg, 5 units PO 120": "from two to forty milligrams, five units PO one hundred twenty",
    "10 units PO daily, 9 units, bid now": "ten units by mouth daily, nine units, bid now",
    "5 mg/kg/day, 1 g/5 mL": "five milligrams per kilogram per day, one gram per five milliliters",
    "a fever of 100.4F": "a fever of one hundred point four degrees Fahrenheit",
    "Stage IV, E11.9, 5'11": "Stage four, E eleven point nine, five foot eleven",
    "Take 20 5 mg": "Take twenty, five milligrams",
    # Quantities
    'a 3/16" bit, 1-5/32 in. wide': "a three sixteenths inch bit, one and five thirty-seconds inches wide",
    "after 1/2 hour, 1/10 of a mile": "after one half hour, one tenth of a mile",
    "50 lb/23 kg, 2h30": "fifty pounds slash twenty-three kilograms, two hours thirty minutes",
    "0.92 EUR, $25/visit, 2/$5": "zero point nine two euros, twenty-five dollars per visit, two for five dollars",
    "125-1250 ft": "one hundred twenty-five to one thousand two hundred fifty feet",
    "3.5-4.25% or 10%-20%": "three point five to four point two five percent or ten percent to twenty percent",
    "500 mg 2x/day for 7-10 days": "five hundred milligrams two times per day for seven to ten days",
    "1 kg, 50 lbs. each, -3°C": "one kilogram, fifty pounds each, minus three degrees Celsius",
    "1-1/2 tsp or 2-1/2 tablets": "one and a half teaspoons or two and a half tablets",
    "$20 - $5 = $15": "twenty dollars minus five dollars equals fifteen dollars",
    "Press * to go back, or # to finish": "Press star to go back, or pound to finish",
    "1 1/2 tsp, 3/4 full": "one and a half teaspoons, three quarters full",
    "120/80 mmHg": "one hundred twenty over eighty millimeters of mercury",
    "22 x 14 x 9 in, 2h 15m": "twenty-two by fourteen by nine inches, two hours fifteen minutes",
    'a 55" TV, 84" wide': "a fifty-five inch TV, eighty-four inches wide",
    'Say "option 2" or "1"': 'Say "option two" or "one"',
    "500-1000 people, 12500 points": "five hundred to one thousand people, twelve thousand five hundred points",
    "You have 3. 2 are joint.": "You have three.|two are joint.",
    "~5, <5%, 18+, R&D": "about five, less than five percent, eighteen plus, R and D",
    # Codes
    "Call 555-1230 days": "Call five five five, one two three zero days",
    "or 555-9876 minutes later": "or five five five, nine eight seven six minutes later",
    "the thermostat in 4C, the box 1/2 turn": "the thermostat in four C, the box one half turn",
    "(212) 555-0100 ext. 204": "two one two, five five five, zero one zero zero extension two zero four",
    "+44 20 7946 0958": "plus four four, two zero, seven nine four six, zero nine five eight",
    "Call 911 or 555-1234.": "Call nine one one or five five five, one two three four.",
    "the card ending in 2024": "the card ending in two zero two four",
    "the lease ends in 2024": "the lease ends in twenty twenty-four",
    "Order #4821, card ****1984": "Order number four eight two one, card one nine eight four",
    "Use X7K-9QP. Bags are free.": "Use X seven K, nine Q P.|Bags are free.",
    "Flight UA 1205, gate B12, seat 23A": "Flight U A twelve oh five, gate B twelve, seat twenty-three A",
    "Press # or dial *69.": "Press pound or dial star six nine.",
    "5W-30, I-405, 1099-INT, 457(b)": "five W thirty, I four oh five, ten ninety-nine I N T, four fifty-seven B",
    "Order 55012 items shipped": "Order five five zero one two items shipped",
    "You can claim 55012 points": "You can claim fifty-five thousand twelve points",
    "The last 4 of your SSN are 6789": "The last four of your SSN are six seven eight nine",
    "Seats 12A and 12L, size 10.5W": "Seats twelve A and twelve L, size ten point five W",
    "Your acct # is 7, code 1234#": "Your account number is seven, code one two three four pound",
    # Addresses and abbreviations
    "350 5th Ave": "three fifty, fifth Avenue",
    "Call a.s.a.p. Thanks.": "Call A S A P.|Thanks.",
    "Write to help_desk@acme-shop.com.": "Write to help underscore desk at acme dash shop dot com.",
    "See https://www.acme.io/returns?n=12.": "See W W W dot acme dot I O slash returns question mark N equals one two.",
    "1250 N. Main St., St. Louis": "twelve fifty North Main Street, Saint Louis",
    "12 W 34th St": "twelve West thirty-fourth Street",
    "The Dr. is in": "The Dr is in",
    "It's at 42 Oak Dr. Ask for Dr. Oak.": "It's at forty-two Oak Drive.|Ask for Doctor Oak.",
    "ID, e.g. a passport, etc. Then go.": "ID, for example a passport, et cetera.|Then go.",
    "A vs B, the dept, etc, too": "A versus B, the department, et cetera, too",
    'Done. "Next," she said.': 'Done.|"Next," she said.',
    "Policy No. 7? No. 2 are left.": "Policy number seven?|No. two are left.",
    "12 K St. in town, or 221B Baker St.": "twelve K Street in town, or two twenty-one B Baker Street.",
    "Room 12 B Dr. Lee": "Room twelve B Doctor Lee",
    "300 E St SW, Ste 200, off I-95 N": "three hundred E Street Southwest, suite two hundred, off I ninety-five North",
    "Thurs. at 9 or on Sat, M-F in Oct.": "Thursday at nine or on Saturday, Monday to Friday in October.",
    "the min. fee, in a min. or two": "the minimum fee, in a min. or two",
    "Open Settings > General": "Open Settings, then General",
    # Values disambiguated by context
    "12 in. wide, 6 ft 2 in tall": "twelve inches wide, six feet two inches tall",
    "It measures 6 in. We have 2 in. Or 3 in stock": "It measures six inches.|We have two in.|Or three in stock",
    ">= 2 or < 5": "at least two or less than five",
    "The code is 200 characters": "The code is two hundred characters",
    "Your order 4821 points to it": "Your order four eight two one points to it",
    "In 2024 people had 2050 points": "In twenty twenty-four people had two thousand fifty points",
    "due 3/31, step 2/3, 09/2027": "due March thirty-first, step two of three, September twenty twenty-seven",
    "It expires on 10/27": "It expires on ten slash twenty-seven",
    "ID ab1234, error 0x8A05": "ID A B one two three four, error zero X eight A zero five",
    # Ambiguous values are read literally.
    "03/04/2025, on 3/4": "three slash four slash twenty twenty-five, on three slash four",
    "5m": "five M",
    "Option 1 - 20 GB": "Option one - twenty gigabytes",
    "$50 - $10": "fifty dollars - ten dollars",
    "$1.234,56": "$1.234,56",
    # Roman numerals
    "Louis XIV, Queen Elizabeth II's, Elizabeth I was queen": (
        "Louis the fourteenth, Queen Elizabeth the second's, Elizabeth the first was queen"
    ),
    "Chapter IV, Parts I and II, Chapters IV-VI, Act V, Scene I.": (
        "Chapter four, Parts one and two, Chapters four to six, Act five, Scene one."
    ),
    "World War I began, Super Bowl LVIII, Title IX, MCMXCIV": (
        "World War one began, Super Bowl fifty-eight, Title nine, nineteen ninety-four"
    ),
    "John Smith III, Henry VIII and I, Pope John Paul II": (
        "John Smith the third, Henry the eighth and I, Pope John Paul the second"
    ),
    "the part I like, Part II and I think, what level I am": ("the part I like, Part two and I think, what level I am"),
    "Mary I think so. Sorry Elizabeth I was wrong": "Mary I think so.|Sorry Elizabeth I was wrong",
    "Give Peter IV fluids, Zofran IV, Malcolm X, James V. Smith, size XL, Part D": (
        "Give Peter IV fluids, Zofran IV, Malcolm X, James V. Smith, size XL, Part D"
    ),
    "Chapter I lists Psalm CXIX. Type X": "Chapter one lists Psalm one hundred nineteen.|Type X",
    "Mary I was, John I miss, Henry I always": "Mary I was, John I miss, Henry I always",
    # Hyphens that mark no range
    "7-2 is 5, order 12-345": "seven minus two is five, order one two, three four five",
    "10-3=7, 3-10 = -7, 20-5-3=12, $20-$5=$15": (
        "ten minus three equals seven, three minus ten equals minus seven, "
        "twenty minus five minus three equals twelve, twenty dollars minus five dollars equals fifteen dollars"
    ),
    "What is 10-3? 5+3-2, 100-25 equals 75": (
        "What is ten minus three?|five plus three minus two, one hundred minus twenty-five equals seventy-five"
    ),
    "2025-03, 03-2025, 2011-12, 2024-25": (
        "March twenty twenty-five, March twenty twenty-five, twenty eleven to twelve, twenty twenty-four to twenty-five"
    ),
    "1-800-FLOWERS, 800-GOT-JUNK, 1-800-273-TALK (8255)": (
        "one eight hundred, Flowers, eight hundred, Got Junk, one eight hundred, "
        "two seven three Talk (eight two five five)"
    ),
    "code 12-34, section 5-12, part 123-456, invoice 2025-03, ab-12-34, 50-50": (
        "code one two, three four, section five dash twelve, part one two three, four five six, "
        "invoice two zero two five, zero three, A B, one two, three four, fifty fifty"
    ),
    # Hyphens that mark a range
    "9-5 is 8 hours, in that case 2-3": "nine to five is eight hours, in that case two to three",
    "pick a number 1-10, a 3-5-day trial, open 9-5, 1-5 = poor": (
        "pick a number one to ten, a three to five-day trial, open nine to five, one to five equals poor"
    ),
    "the code is 4-6 digits, a 500-kilometer race, 1960s-1980s": (
        "the code is four to six digits, a five hundred-kilometer race, nineteen sixties to nineteen eighties"
    ),
    # Grouped thousands and fractions
    "2 100 dollar bills": "two, one hundred dollar bills",
    "10 000 people, $1 200.50, 1 500-2 000": (
        "ten thousand people, one thousand two hundred dollars and fifty cents, "
        "one thousand five hundred to two thousand"
    ),
    "Take 2 500 mg, 3 100-watt bulbs, enter 123 456": (
        "Take two, five hundred milligrams, three, one hundred-watt bulbs, enter one two three, four five six"
    ),
    "2/5 of the, 5/6 cup, ⅕, 1/4th, 1/100 of a second": (
        "two fifths of the, five sixths cup, one fifth, one quarter, one hundredth of a second"
    ),
    # Lowercase months, decades and states
    "july 25, 25 jul 2012, jan. 15, July 4, 1776, '80s": (
        "July twenty-fifth, the twenty-fifth of July twenty twelve, January fifteenth, July fourth, "
        "seventeen seventy-six, eighties"
    ),
    "Austin, TX 78701, Albany, NY. Dr. Lee, MD": (
        "Austin, Texas seven eight seven zero one, Albany, New York.|Doctor Lee, MD"
    ),
    # Markup, and text that resembles it
    "# Plans\n\n1. **Basic** \n2. _Pro_ ✅\n---\n> Ask `us`": "Plans.|one, Basic.|two, Pro.|Ask us",
    "| Plan | Fee |\n|---|---|\n| A | none |\n": "Plan, Fee.|A, none.",
    "See [our *site*](https://a.com/x_(y)) 👩🏽‍⚕️!": "See our site!",
    "a line that was\nonly wrapped": "a line that was only wrapped",
    "*5 items* left": "five items left",
    "a < b, 2 * 3, snake_case, a <b and c> d, [sic]": "a < b, two * three, snake_case, a <b and c> d, [sic]",
    "a*b, 2 ** 3, a<=b": "a*b, two ** three, a<=b",
    "😊 ... **": "",
    # SSML
    '<speak><emphasis level="strong">Tom</emphasis> &amp; I</speak>': "Tom and I.",
    '<sub alias="World Wide Web">WWW</sub>': "World Wide Web",
    "<say-as interpret-as='characters'>ab12</say-as>": "A B one two",
    '<say-as interpret-as="cardinal">1984</say-as>': "one thousand nine hundred eighty-four",
    '<say-as interpret-as="ordinal">3</say-as>': "third",
    '<say-as interpret-as="telephone">5550142</say-as>': "five five five, zero one four two",
    '<say-as format="dmy" interpret-as="date">03/04/2025</say-as>': "April third, twenty twenty-five",
    '<say-as interpret-as="currency">$2</say-as>': "two dollars",
}

CASES_BY_LANGUAGE = {
    "English": ENGLISH,
    "German": {
        "Am 3. Mai z. B. um 14:30 Uhr. 1 Stunde.": "Am dritten Mai zum Beispiel um vierzehn Uhr dreißig.|eine Stunde.",
        "1.200,50 €, 3,5 %": "eintausendzweihundert Euro und fünfzig Cent, drei Komma fünf Prozent",
        "am 03.04.1999": "am dritten April neunzehnhundertneunundneunzig",
        "Drücken Sie die 1. Danke.": "Drücken Sie die eins.|Danke.",
        "1/2 Stunde, eine 1/2 Tablette, 1/2 Liter, 1/2 Jahr, 1 1/2 Stunden, 3/4": (
            "eine halbe Stunde, eine halbe Tablette, ein halber Liter, ein halbes Jahr, eineinhalb Stunden, "
            "drei Viertel"
        ),
        "10 000, 1 200,50 Euro, 2,5 Mio. €, 1990-1995, 2025-03": (
            "zehntausend, eintausendzweihundert Euro und fünfzig Cent, zwei Komma fünf Millionen Euro, "
            "neunzehnhundertneunzig bis neunzehnhundertfünfundneunzig, März zweitausendfünfundzwanzig"
        ),
        "Ludwig XIV. war König, Kapitel IV, Nr.5, am 02.03. um 9": (
            "Ludwig der vierzehnte war König, Kapitel vier, Nummer fünf, am zweiten März um neun"
        ),
        "Wählen Sie die 112 für 112 Gäste": "Wählen Sie die eins eins zwei für einhundertzwölf Gäste",
    },
    "French": {
        "M. Roy paie 1 200,50 €.": "Monsieur Roy paie mille deux cents euros et cinquante centimes.",
        "le 1er mai, 9h ou 21h30": "le premier mai, neuf heures ou vingt-et-une heures trente",
        "01 23 45 67 80": "zéro un, vingt-trois, quarante-cinq, soixante-sept, quatre-vingts",
        "1/2 heure, 1/2 comprimé, 3/4 h, 2/3 des clients, 1 1/2, le 1/2": (
            "une demi heure, un demi comprimé, trois quarts d'heure, deux tiers des clients, un et demi, "
            "le premier février"
        ),
        "1 234 567, 1 000 000 €, 3,14, 2025-03, 9h-17h": (
            "un million deux cent trente-quatre mille cinq cent soixante-sept, un million d'euros, "
            "trois virgule quatorze, mars deux mille vingt-cinq, neuf heures à dix-sept heures"
        ),
        "Louis XIV, François Ier, le XXIe siècle. Le chat": (
            "Louis quatorze, François premier, le vingt-et-unième siècle.|Le chat"
        ),
        "Tapez 1 s'il vous plaît": "Tapez un s'il vous plaît",
    },
    "Spanish": {
        "el número de clientes es 1500": "el número de clientes es mil quinientos",
        "Sí. ¿21 días o 200 personas?": "Sí.|¿veintiún días o doscientas personas?",
        "Pulse 1 para el 2.º piso": "Pulse uno para el segundo piso",
        "$1,200.50 pesos o 1.200 €": "mil doscientos pesos con cincuenta centavos o mil doscientos euros",
        "1,459 €": "1,459 €",
        "1/2 taza, 3/4 taza, 2/3, 1/16, 1 1/2 kg, ½ l": (
            "media taza, tres cuartos de taza, dos tercios, un dieciseisavo, uno y medio kilos, medio litro"
        ),
        "el 3/4, el 15/03/25, 2025-03, página 1/2, 24/7": (
            "el tres de abril, el quince de marzo de veinticinco, marzo de dos mil veinticinco, página uno/dos, "
            "veinticuatro/siete"
        ),
        "1 234 567 €, 10 000 personas, 1234567 euros, 612 345 678": (
            "un millón doscientos treinta y cuatro mil quinientos sesenta y siete euros, diez mil personas, "
            "un millón doscientos treinta y cuatro mil quinientos sesenta y siete euros, seis uno dos, "
            "tres cuatro cinco, seis siete ocho"
        ),
        "Luis XIV, Felipe VI, Isabel II, siglo XXI, Juan V. Pérez": (
            "Luis catorce, Felipe sexto, Isabel segunda, siglo veintiuno, Juan V. Pérez"
        ),
        "10-3=7, código 12-34, 5-10 días, 2019-2024, X7K-9QP, 1-800-FLORES": (
            "diez menos tres es igual a siete, código uno dos, tres cuatro, cinco a diez días, "
            "dos mil diecinueve a dos mil veinticuatro, X siete K, nueve Q P, uno, ocho cero cero, FLORES"
        ),
        "8,52 %, 20 €/mes, 0,50 €, los 80s, ana@correo.es": (
            "ocho coma cincuenta y dos por ciento, veinte euros por mes, cincuenta céntimos, los 80s, "
            "ana arroba correo punto es"
        ),
    },
    "Italian": {
        "Il Dott. Re, 2,50 € alle 9:05": "Il dottor Re, due euro e cinquanta centesimi alle nove e cinque",
        "1/2 ora, 3/4, 1 1/2, 10 000, Luigi XIV, XX secolo. I clienti": (
            "mezza ora, tre quarti, uno e mezzo, diecimila, Luigi quattordicesimo, ventesimo secolo.|I clienti"
        ),
    },
    "Portuguese": {
        "R$ 2,50, 2 horas, 2 dias": "dois reais e cinquenta centavos, duas horas, dois dias",
        "1/2 xícara, 3/11, 2 1/4, 10 000, Pedro II, século XX": (
            "meia xícara, três onze avos, dois e um quarto, dez mil, Pedro segundo, século vinte"
        ),
        "+55 (11) 3333-4444, R$ 0,50, R$ 2 mil": (
            "mais cinco cinco, um um, três três três três, quatro quatro quatro quatro, cinquenta centavos, "
            "dois mil reais"
        ),
    },
    "Russian": {
        "21 ₽, 22 ₽, 11 ₽, до 5 %": "двадцать один рубль, двадцать два рубля, одиннадцать рублей, до пяти процентов",
        "5 мая, в 2024 году": "пятого мая, в две тысячи двадцать четвертом году",
        "1/2 кг, 3/4, 2,3, до 5 000 человек, 5 тыс. ₽": (
            "одна вторая килограмма, три четвертых, две целых три десятых, до пяти тысяч человек, пять тысяч рублей"
        ),
        "Пётр I, в XXI веке, в 2020 г. было, 1990-е, 2025-03": (
            "Пётр первый, в двадцать первом веке, в две тысячи двадцатом году было, тысяча девятьсот девяностые, "
            "март две тысячи двадцать пятого года"
        ),
    },
    "Chinese": {
        "叫120，12345步，1/100": "叫幺二零，一万二千三百四十五步，百分之一",
        "2025年03月5日14:05到。好。": "二零二五年三月五日十四点零五分到。|好。",
        "共102元，2个，50%。": "共一百零二元，两个，百分之五十。",
        "验证码是4821": "验证码是四八二幺",
        "每次1/2片，1 1/2杯，3/4的人，12/25": "每次二分之一片，一又二分之一杯，四分之三的人，十二月二十五日",
        "请拨打120或110。119是火警电话。请联系12345": "请拨打幺二零或幺幺零。|幺幺九是火警电话。|请联系幺二三四五",
        "打120个电话，共120人，12345元，电话费100元": (
            "打一百二十个电话，共一百二十人，一万二千三百四十五元，电话费一百元"
        ),
        "共1234567元，1 234 567人，第1000001，100100000元，订单1234567已发货": (
            "共一百二十三万四千五百六十七元，一百二十三万四千五百六十七人，第一百万零一，一亿零十万元，"
            "订单幺二三四五六七已发货"
        ),
        "2片，3～5天，10-3=7，2025-03，14:05:09，10元/斤，120m²": (
            "两片，三到五天，十减三等于七，二零二五年三月，十四点零五分九秒，十元每斤，一百二十平方米"
        ),
    },
    "Japanese": {
        "101番のお客様": "百一番のお客様",
        "¥1,200です。9:30に３つ。": "千二百円です。|九時三十分に三つ。",
        "1/2カップ、3/4(月)、12/25まで、3〜5歳、7月〜8月、第IX回": (
            "二分の一カップ、三月四日月曜日、十二月二十五日まで、三から五歳、七月から八月、第九回"
        ),
        "110番、119に電話、119人、1234567円、10000006番目": (
            "ひゃくとおばん、イチイチキュウに電話、百十九人、百二十三万四千五百六十七円、一千万六番目"
        ),
        "港区六本木6-10-1、090－1234－5678、$12.50": (
            "港区六本木六の十の一、ゼロキュウゼロ, イチニーサンヨン, ゴーロクナナハチ、十二ドル五十セント"
        ),
    },
    "Korean": {
        "119번, 3번 시도": "일 일 구번, 세번 시도",
        "6월 10일 3시입니다. 2명, 3개월.": "유월 십일 세시입니다.|두명, 삼개월.",
        "3번째, 1번째, 21번째, 2째, 3곳, 제3장, 2~3개": (
            "세 번째, 첫 번째, 스물한 번째, 둘째, 세곳, 제삼장, 두 개에서 세 개"
        ),
        "하루 3번, 1번을 누르세요, 차 2대, 20대, 14:05": "하루 세번, 일번을 누르세요, 차 두대, 이십대, 십사 시 오 분",
        "112나 119로 신고, 긴급 전화 119, 119명, 1234567원": (
            "일 일 이나 일 일 구로 신고, 긴급 전화 일 일 구, 백십구명, 백이십삼만 사천오백육십칠원"
        ),
        "1/2, 2 1/3, 2025-03, 10 000원": "이분의 일, 이와 삼분의 일, 이천이십오 년 삼월, 만원",
    },
    "Auto": {"**Es** kostet 4,50 € 😊. Gut?": "Es kostet 4,50 €.|Gut?"},
    "Klingon": {"*Dr.* Worf, -5 or .5": "Dr. Worf, -5 or .5"},
}
