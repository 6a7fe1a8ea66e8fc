"""The composition root: builds the gateway of one process on a node's resources, and starts and stops its parts."""

import gc
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

import aiohttp
from redis.asyncio import Redis

from offhook.credentials import Secrets
from offhook.engine.client import EngineClient
from offhook.gateway.agents.factory import AgentFactory
from offhook.gateway.agents.named.connections import AgentConnections
from offhook.gateway.agents.named.registry import AgentRegistry
from offhook.gateway.agents.relay.agent import RelayServices
from offhook.gateway.agents.relay.voice_mapper import VoiceMapper, read_voice_map
from offhook.gateway.agents.summarizer import Summarizer
from offhook.gateway.agents.tools.call_control import ControlServices
from offhook.gateway.api.campaigns import create_campaign_routes
from offhook.gateway.api.monitoring import Monitoring
from offhook.gateway.api.speech.utterance import UtteranceManager
from offhook.gateway.app import create_app
from offhook.gateway.calls.controller import CallController
from offhook.gateway.calls.handoff import HandoffCache
from offhook.gateway.calls.lifecycle import CallLifecycle
from offhook.gateway.calls.outbox import Outbox
from offhook.gateway.calls.rpc import ClusterRpc
from offhook.gateway.calls.spool import Spool
from offhook.gateway.calls.takeover import TakeoverController
from offhook.gateway.campaigns.dispatcher import Dispatcher
from offhook.gateway.campaigns.files.process import FileConverter
from offhook.gateway.campaigns.loader import CampaignLoader
from offhook.gateway.campaigns.tracker import AttemptTracker
from offhook.gateway.carriers.context import CarrierContext
from offhook.gateway.carriers.registry import open_adapters
from offhook.gateway.carriers.screening import PromptSynthesizer
from offhook.gateway.engine_handle import EngineHandle
from offhook.gateway.http_server import format_url
from offhook.gateway.metrics import Metrics
from offhook.gateway.outbound.destinations import AllowList, normalize_destination
from offhook.gateway.outbound.dialer import Dialer
from offhook.gateway.recordings.writer import RecordingWriter
from offhook.gateway.saved_voices.library import VoiceLibrary
from offhook.gateway.sessions.admission import AdmissionController
from offhook.gateway.sessions.drain import DrainController
from offhook.gateway.sessions.manager import SessionManager
from offhook.gateway.sessions.session import Session
from offhook.gateway.signing import Signer
from offhook.gateway.store.calls import CallStore
from offhook.gateway.store.campaigns.store import CampaignStore
from offhook.gateway.store.card_numbers import mask_card_numbers
from offhook.gateway.store.compaction import Compactor
from offhook.gateway.store.connection import connect_redis
from offhook.gateway.store.do_not_call import DoNotCallList
from offhook.gateway.store.heartbeat import NodeHeartbeat
from offhook.gateway.store.idempotency import IdempotencyStore
from offhook.gateway.store.incidents import IncidentLog
from offhook.gateway.store.reservations import SlotReservations
from offhook.gateway.store.server import monitor_configuration, verify_server
from offhook.gateway.store.summaries import SummaryQueue
from offhook.gateway.store.tokens import StreamTokenStore
from offhook.gateway.store.tool_calls import ToolCallJournal
from offhook.gateway.store.voices import VoiceStore
from offhook.gateway.tasks import run_in_background
from offhook.language_codes import LANGUAGES
from offhook.node_resources import NodeResources
from offhook.recognition.vad import VoiceDetector
from offhook.settings import Settings
from offhook.text.lexicon import read_lexicon
from offhook.text.normalizer import normalize_text


class Node(NamedTuple):
    """The parts of a running node that commands, benchmarks and tests use."""

    url: str
    engine: EngineClient
    engine_handle: EngineHandle
    redis: Redis
    store: CallStore
    heartbeat: NodeHeartbeat
    rpc: ClusterRpc
    admission: AdmissionController
    session_manager: SessionManager
    drain_controller: DrainController

    @property
    def max_calls(self) -> int:
        return self.admission.max_calls

    async def drain_calls(self, timeout_s: float) -> None:
        await self.drain_controller.drain(timeout_s)


@asynccontextmanager
async def run_node(settings: Settings, secrets: Secrets, resources: NodeResources | None = None) -> AsyncIterator[Node]:
    """Serve /health immediately, load the models, and yield the node once it admits calls."""
    lexicon = read_lexicon(settings.lexicon)
    voice_map = read_voice_map(settings.voice_map) if settings.voice_map else {}
    allow_list = AllowList(settings.dial_allow)
    fallback_to = normalize_destination("--fallback-to", settings.fallback_to) if settings.fallback_to else None
    resources = resources or NodeResources(settings)
    metrics = Metrics()
    signer = Signer(secrets.signing_key)
    engine_handle = EngineHandle(settings.default_voice, voice_map)
    agents = AgentRegistry(settings, engine_handle)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        listener = stack.enter_context(resources.open_socket())
        url = format_url(settings.host, listener)

        # Storage and the HTTP client.
        data_dir = settings.data_dir.expanduser()
        redis_url = await enter(resources.open_redis())
        redis = await enter(connect_redis(redis_url))
        await verify_server(redis)
        heartbeat = NodeHeartbeat(await enter(connect_redis(redis_url)), resources.node_id, resources.worker_id)
        await heartbeat.send_heartbeat()
        retention_s = settings.keep_days * 24 * 3600
        await enter(
            run_in_background(heartbeat.run, Compactor(redis, retention_s).run, partial(monitor_configuration, redis))
        )
        store = CallStore(redis, retention_s)
        await enter(Spool(data_dir / "spool", store, lambda: heartbeat.failure).run())
        incidents = await enter(IncidentLog(redis, heartbeat, resources.worker_id, metrics.incidents).run())
        recordings = None
        if settings.recordings:
            recordings = await enter(RecordingWriter(settings.recordings, redis, incidents, retention_s).run())
        await enter(store.run_writer())
        idempotency_store = IdempotencyStore(redis)
        reservations = SlotReservations(redis, resources.node_id, settings.inbound_reserve)
        http = await enter(_create_http_client())
        do_not_call = DoNotCallList(redis)
        agent_connections = await enter(AgentConnections(http, signer).run_tasks())
        await agents.open_connections(agent_connections)

        # Calls and sessions.
        rpc = ClusterRpc(redis, resources.worker_id)
        handoff_cache = HandoffCache(rpc, lambda: heartbeat.peer_ids)
        lifecycle = CallLifecycle(
            store, idempotency_store, rpc, handoff_cache, agents.assign_agent, metrics.ended_calls
        )
        admission = AdmissionController(engine_handle, lifecycle, heartbeat, reservations, resources.call_counts)
        reservations.get_load = admission.get_load
        session_manager = SessionManager(admission, lifecycle, store, engine_handle, metrics.recovered_calls)
        rpc.on_command = session_manager.execute_command
        store.on_lease_lost = session_manager.handle_lost_lease
        utterances = UtteranceManager(engine_handle, lexicon, metrics.api_audio)
        drain_controller = DrainController(
            session_manager, admission, heartbeat, engine_handle, utterances.has_active_utterances
        )
        outbox = Outbox(redis, store, settings.events_url, http, signer, metrics.event_failures)
        await enter(run_in_background(rpc.serve_requests, outbox.run, drain_controller.watch_engine))

        # Carriers and the HTTP server.
        carrier_context = CarrierContext(
            settings=settings,
            secrets=secrets,
            public_url=(settings.public_url or url).rstrip("/"),
            fallback_to=fallback_to,
            agents=agents,
            admission=admission,
            session_manager=session_manager,
            lifecycle=lifecycle,
            store=store,
            tokens=StreamTokenStore(redis),
            redis=redis,
            prompt_synthesizer=PromptSynthesizer(engine_handle, lexicon),
            http=http,
            signer=signer,
        )
        carriers = resources.share_carriers(await enter(open_adapters(carrier_context)))
        dialer = Dialer(
            carriers,
            lifecycle,
            store,
            idempotency_store,
            reservations,
            engine_handle,
            agents=agents,
            do_not_call=do_not_call,
            allow_list=allow_list,
            calls_per_minute=settings.dial_rate,
        )
        monitoring = Monitoring(engine_handle, admission, session_manager, store, heartbeat, metrics.registry)
        resources.share_monitoring(monitoring)
        controller = CallController(store, lifecycle, rpc, dialer, recordings.retention if recordings else None)
        campaigns = CampaignStore(redis, retention_s)
        converter = FileConverter()
        campaign_loader = CampaignLoader(campaigns, converter, dialer, agents, do_not_call, allow_list)
        app = create_app(
            engine=engine_handle,
            lexicon=lexicon,
            utterances=utterances,
            controller=controller,
            recordings=recordings.store if recordings else None,
            incidents=incidents,
            dialer=dialer,
            campaign_routes=create_campaign_routes(campaigns, campaign_loader, converter),
            redis=redis,
            monitoring=monitoring,
            carriers=carriers,
            api_key=secrets.api_key,
            viewer_key=secrets.viewer_key,
            keyless_speech=settings.keyless_speech,
        )
        if not resources.is_replacement:  # A replacement would refuse calls that the other workers can take.
            await enter(resources.serve_app(app, listener))

        # Models.
        engine, transcriber = await enter(resources.open_models())
        voices = await enter(VoiceLibrary(VoiceStore(redis), engine.voices).synchronize_voices())
        voice_mapper = VoiceMapper(engine.voices, voice_map)
        await voice_mapper.warm_up()
        await agents.load_voices(voices)
        summarizer = Summarizer(SummaryQueue(redis), store, agents, agent_connections)
        agent_factory = AgentFactory(
            call_config=settings.call_config,
            relay_services=RelayServices(http, signer, voices, voice_mapper, settings.play_allow),
            idle_s=settings.idle_seconds,
            agents=agents,
            connections=agent_connections,
            control_services=ControlServices(
                authorize_transfer=dialer.authorize_transfer,
                add_do_not_call=do_not_call.add_address,
                set_recording_paused=dialer.set_recording_paused,
            ),
            journal=ToolCallJournal(redis, store, lambda: bool(heartbeat.peer_ids)),
            summarizer=summarizer,
        )
        session_manager.create_session = partial(
            Session,
            agent_factory=agent_factory,
            synthesizer=engine,
            voices=voices,
            lexicon=lexicon,
            detector=VoiceDetector(),
            transcriber=transcriber,
            store=store,
            metrics=metrics,
            incidents=incidents,
            recordings=recordings,
        )
        for language in LANGUAGES:  # Each language loads its rules on first use, which would stall every call.
            normalize_text("It is 1.", language, lexicon)
        mask_card_numbers("one")  # Likewise for the table of number words.
        gc.freeze()  # Otherwise a full collection would traverse everything loaded so far, and stall every call.

        await resources.wait_for_workers()
        engine_handle.attach_engine(engine, voices)
        has_sip = any(carrier.is_node_local for carrier in carriers)
        admission.start_admitting(settings.max_calls, transcriber.capacity if transcriber else None, has_sip=has_sip)
        if resources.is_replacement:
            await enter(resources.serve_app(app, listener))
        stack.push_async_callback(drain_controller.hand_over_calls)
        await enter(run_in_background(TakeoverController(redis, store, heartbeat, carriers, rpc).run))
        await enter(run_in_background(summarizer.run, partial(agents.watch_file, agent_connections)))
        tracker = AttemptTracker(campaigns, store, idempotency_store, SummaryQueue(redis), controller, dialer)
        await enter(run_in_background(tracker.run))
        await enter(Dispatcher(campaigns, dialer, admission.get_unready_cause).run())
        yield Node(
            url,
            engine,
            engine_handle,
            redis,
            store,
            heartbeat,
            rpc,
            admission,
            session_manager,
            drain_controller,
        )


def _create_http_client() -> aiohttp.ClientSession:
    """The client stores no cookies, so that no data leaks from one call to another."""
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar())
