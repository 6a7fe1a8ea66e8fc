"""Builds the dial request for a contact."""

from collections.abc import Mapping

from msgspec import UNSET

from offhook.gateway.calls.session_config import DialRequest
from offhook.gateway.campaigns.variables import render_message
from offhook.gateway.field_types import MAX_SAY_CHARS
from offhook.gateway.store.campaigns.contacts import Contact
from offhook.gateway.store.campaigns.schema import CampaignOptions


def create_dial_request(options: CampaignOptions, contact: Contact, variables: Mapping[str, int]) -> DialRequest:
    """`variables` has the column index of each variable."""
    cells = dict(enumerate(contact.cells))
    parameters = {name: cells.get(index, "") for name, index in variables.items()}
    greeting, voicemail = (
        render_message(message, parameters)[:MAX_SAY_CHARS] if message else None
        for message in (options.first_message, options.voicemail)
    )
    return DialRequest(
        to=contact.address,
        from_=options.from_,
        carrier=options.carrier or UNSET,
        agent=options.agent,
        greeting=greeting,
        voicemail=voicemail,
        parameters=parameters,
    )
