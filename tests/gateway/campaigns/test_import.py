import io
import random
from datetime import UTC, date, datetime

import phonenumbers
import pytest
from xlsxwriter import Workbook

from offhook.gateway.campaigns.files import importer
from offhook.gateway.campaigns.files.messages import ImportRequest
from offhook.gateway.campaigns.files.numbers import NumberParser
from offhook.gateway.campaigns.hours import CallingHours

FROM = "+12025550100"


def import_rows(content, dial_allow=()):
    _, *batches, _ = importer.import_contacts(io.BytesIO(content), ImportRequest(FROM, "09:00-15:00", [*dial_allow]))
    return [row for batch in batches for row in batch.rows]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_bad_rows_are_reported_and_the_rest_load(delimiter):
    lines = ["\ufeffMarch reminders", "", "Name,Phone Number", "A,(202) 555-0142", ",", 'B,"202 555 0143']
    lines += ["C,12025550144.0", "D,+1 202.555.0142", "E,2.02556E+09", "F,+447700900123", "G,8005550199"]
    lines += ["H,2025550145,x", "I,2025550146 x12", "J,"]
    rows = import_rows("\r\n".join(lines).replace(",", delimiter).encode())
    assert {row.row_number: row.contact.address for row in rows if row.status == "pending"} == {
        4: "+12025550142",
        7: "+12025550144",
    }
    causes = ["quote", "Row 4", "scientific", "--dial-allow", "never overlap", "more cells", "extension", "empty"]
    for row, cause in zip([row for row in rows if row.status != "pending"], causes, strict=True):
        assert cause in row.error


def test_time_zone_that_may_contradict_the_number_is_not_ignored():
    statuses = dict.fromkeys(["", "EST", "edt", "America/Denver"], "pending")
    statuses |= dict.fromkeys(["PST", "Pacific", "UTC-8", "America/Seattle"], "invalid")
    lines = [f"+1202555014{index},{zone}\n" for index, zone in enumerate(statuses)]
    assert [row.status for row in import_rows("".join(["phone,time_zone\n", *lines]).encode())] == [*statuses.values()]


def test_other_forms_of_one_address_are_duplicates():
    addresses = ["2025550142", "sip:+12025550142@pbx.example", "sip:ada@pbx.example", "sip:ada@PBX.example:5060"]
    content = "phone,time_zone\n" + "".join(f"{address},Etc/UTC\n" for address in addresses)
    rows = import_rows(content.encode(), ["+1", "pbx.example"])
    assert [row.status for row in rows] == ["pending", "duplicate"] * 2


def test_workbook_cells_become_text():
    with Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as workbook:
        workbook.add_worksheet("Notes").write("A1", "Exported on Monday")
        sheet = workbook.add_worksheet()
        sheet.write_row("B3", ["phone", "due", "amount"])
        sheet.write_row("B5", [12025550142, date(2027, 3, 1), 19.9])
    [row] = import_rows(file.getvalue())
    assert (row.row_number, row.contact.cells[-3:]) == (5, ["12025550142", "2027-03-01", "19.9"])


def test_unusable_files_are_refused(monkeypatch):
    monkeypatch.setattr(importer, "MAX_ROWS", 2)
    causes = {b"phone\n1\n2\n3": "more than 2 rows", b"phone\n\xe9": "UTF-8", b"PK\3\4": "damaged", b"phone": "no rows"}
    for content, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            import_rows(content)


def test_cached_blocks_parse_as_libphonenumber_does():
    rng = random.Random(0)
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if example := phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE):
            parser = NumberParser(origin := phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.E164))
            local = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.NATIONAL)
            digits = phonenumbers.normalize_digits_only(local)
            for cell in (digits, *(f"{digits[:-3]}{rng.randrange(1000):03}" for _ in range(3))):
                number = phonenumbers.parse(cell, phonenumbers.region_code_for_number(phonenumbers.parse(origin)))
                assert parser.parse_cell(cell).address == phonenumbers.format_number(number, 0)


def test_every_zone_of_a_number_must_be_open():
    hours = CallingHours.parse("09:00-20:00")
    zones = NumberParser(FROM).parse_cell("+61412345678").zones  # An Australian mobile may be in Perth or Sydney.
    assert not hours.is_open(zones, sydney_morning := datetime(2027, 1, 10, 23, tzinfo=UTC))
    assert hours.is_open(zones, datetime(2027, 1, 11, 8, 58, tzinfo=UTC))
    assert not hours.is_open(zones, datetime(2027, 1, 11, 8, 59, tzinfo=UTC))
    assert hours.find_next_opening(zones, sydney_morning) == datetime(2027, 1, 11, 2, 30, tzinfo=UTC)  # Cocos Islands
    before_daylight_saving = datetime(2027, 3, 14, 2, tzinfo=UTC)
    assert hours.find_next_opening(["America/New_York"], before_daylight_saving).hour == 13
