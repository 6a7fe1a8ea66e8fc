"""The argument of each carrier's `factory.open_adapter`."""

from dataclasses import dataclass

import aiohttp
from redis.asyncio import Redis

from offhook.credentials import Secrets
from offhook.errors import OffhookError
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.calls.lifecycle import CallLifecycle
from offhook.gateway.carriers.screening import PromptSynthesizer
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.signing import Signer
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.tokens import StreamTokenStore
from offhook.settings import Settings


@dataclass(frozen=True, kw_only=True)
class CarrierContext:
    """Only factories see this. They pass each constructor the members that it uses."""

    settings: Settings
    secrets: Secrets
    public_url: str
    """`--public-url`, or else the listening address, without a trailing slash."""
    fallback_to: str | None
    """`--fallback-to`, normalized."""
    agents: AgentRegistry
    admission: AdmissionController
    session_manager: SessionManager
    lifecycle: CallLifecycle
    store: CallStore
    tokens: StreamTokenStore
    redis: Redis
    prompt_synthesizer: PromptSynthesizer
    http: aiohttp.ClientSession
    signer: Signer

    def get_enabling_secret(self, variable: str) -> str | None:
        """Return the value of `variable`, which enables a carrier that cannot run the user's TwiML."""
        if (secret := self.secrets.carrier_variables.get(variable)) and self.settings.twiml_url:
            raise OffhookError(f"Only Twilio's calls run TwiML. With {variable}, use --agent-url, not --twiml-url.")
        return secret
