"""An in-memory S3 bucket on loopback, with the four operations that recordings use."""

import asyncio
from xml.etree import ElementTree

from aiohttp import web

BUCKET = "calls"
ACCESS_KEY_ID = "test-access-key"


class S3Server:
    def __init__(self):
        self.objects = {}
        self.error_code = None
        self.failing_key_prefix = ""
        self.is_responsive = asyncio.Event()
        self.is_responsive.set()
        self.app = web.Application(middlewares=[self._inject_faults])
        self.app.router.add_get(f"/{BUCKET}", self._list_objects)
        self.app.router.add_post(f"/{BUCKET}", self._delete_objects)
        self.app.router.add_get(f"/{BUCKET}/{{key:.+}}", self._get_object)
        self.app.router.add_put(f"/{BUCKET}/{{key:.+}}", self._put_object)

    @web.middleware
    async def _inject_faults(self, request, handler):
        assert f"Credential={ACCESS_KEY_ID}/" in request.headers["Authorization"]
        await self.is_responsive.wait()
        if self.error_code and request.match_info.get("key", "").startswith(self.failing_key_prefix):
            return web.Response(status=403, text=f"<Error><Code>{self.error_code}</Code></Error>")
        return await handler(request)

    async def _put_object(self, request):
        self.objects[request.match_info["key"]] = await request.read()
        return web.Response(headers={"ETag": '"0"'})

    async def _get_object(self, request):
        headers = {"ETag": '"0"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        return web.Response(body=self.objects[request.match_info["key"]], headers=headers)

    async def _list_objects(self, request):
        prefix = request.query.get("prefix", "")
        entries = {}
        for key in sorted(key for key in self.objects if key.startswith(prefix)):
            name, delimiter, _ = key.removeprefix(prefix).partition("/")
            entries[name] = (
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if delimiter
                else f"<Contents><Key>{key}</Key><Size>{len(self.objects[key])}</Size>"
                "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            )
        return web.Response(text=f"<ListBucketResult>{''.join(entries.values())}</ListBucketResult>")

    async def _delete_objects(self, request):
        keys = [element.text for element in ElementTree.fromstring(await request.read()).iterfind(".//{*}Key")]
        for key in keys:
            self.objects.pop(key, None)
        results = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
        return web.Response(text=f"<DeleteResult>{results}</DeleteResult>")
