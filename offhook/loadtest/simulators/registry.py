"""Selects a carrier's simulator, and imports only that one."""

from pkgutil import resolve_name

from offhook.loadtest.options import CarrierName
from offhook.loadtest.twilio_simulator import TwilioSimulator


def get_simulator_class(carrier: CarrierName) -> type[TwilioSimulator]:
    if carrier == "twilio":
        return TwilioSimulator
    simulator_class: type[TwilioSimulator] = resolve_name(f"{__package__}.{carrier}:{carrier.title()}Simulator")
    return simulator_class
