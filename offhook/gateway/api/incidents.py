"""The route that lists the cluster's recent faults."""

from aiohttp import web

from offhook.gateway.api.bodies import ListBody, create_json_response
from offhook.gateway.api.routing import ApiRoute
from offhook.gateway.store.incidents import Incident, IncidentLog


class IncidentList(ListBody):
    data: list[Incident]


def create_incident_route(incidents: IncidentLog) -> ApiRoute:
    async def list_incidents(_: web.Request) -> web.Response:
        return create_json_response(IncidentList(await incidents.list_incidents()))

    summary = "List the cluster's faults in the last five minutes"
    return ApiRoute("GET", "/incidents", list_incidents, summary, response=IncidentList, allows_viewer=True)
