"""Errors from well-known libraries: HTTP clients, validators, command lines and LLM SDKs."""

import asyncio
import atexit
import functools
from typing import Literal
from urllib.parse import quote

import aiohttp
import anthropic
import attrs
import click
import httpx
import httpx2
import openai
import pydantic
import requests
import urllib3

from .registry import case


class Order(pydantic.BaseModel, extra="forbid"):
    quantity: int = 1
    state: Literal["open", "paid"] = "open"
    prices: dict[str, float] = {}
    coupon: str = ""

    @pydantic.field_validator("coupon")
    @classmethod
    def check_coupon(cls, coupon):
        raise ValueError(f"coupon {coupon} has expired")


@attrs.define
class Job:
    retries: int = attrs.field(default=0, validator=attrs.validators.instance_of(int))
    queue: str = attrs.field(default="low", validator=attrs.validators.in_(["low", "high"]))


@click.command()
@click.option("--level", type=click.Choice(["debug", "info"]))
@click.option("--config", type=click.Path(exists=True))
def command(level, config):
    pass


@functools.cache
def client(library):
    if library is requests:
        made = requests.Session()
        made.trust_env = False
    elif library in (httpx, httpx2):
        made = library.Client(trust_env=False)
    else:
        sdk = anthropic.Anthropic if library is anthropic else openai.OpenAI
        made = sdk(api_key="test", max_retries=0, http_client=library.DefaultHttpxClient(trust_env=False))
    atexit.register(made.close)
    return made


def ask_anthropic(url, prompt):
    sdk = client(anthropic)
    sdk.base_url = url
    return sdk.messages.create(model="small", max_tokens=8, messages=[{"role": "user", "content": prompt}])


def ask_openai(url, prompt):
    sdk = client(openai)
    sdk.base_url = url
    return sdk.chat.completions.create(model="small", messages=[{"role": "user", "content": prompt}])


def anthropic_body(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def openai_body(code, message):
    return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": code}}


async def fetch_json(url, **options):
    async with aiohttp.ClientSession() as session, session.get(url, **options) as response:
        return await response.json()


@case
def httpx_status(data, env):
    client(httpx).get(env.url(404, data), params={"q": data}).raise_for_status()


@case
def httpx_refused(data, env):
    client(httpx).post(env.refused, json={"text": data})


@case
def httpx_without_scheme(data, env):
    client(httpx).get("/" + quote(data))


@case
def httpx_bad_header(data, env):
    client(httpx).get(env.url(200, ""), headers={"Authorization": data.encode() + b"\n"})


@case
def httpx_not_json(data, env):
    client(httpx).get(env.url(200, f"<p>{data}</p>")).json()


@case
def httpx2_status(data, env):
    client(httpx2).get(f"{env.url(503, data)}/{quote(data)}").raise_for_status()


@case
def httpx2_refused(data, env):
    client(httpx2).get(env.refused, params={"q": data})


@case
def httpx2_bad_port(data, env):
    httpx2.URL(f"http://127.0.0.1:x{quote(data, safe='')}")


@case
def requests_status(data, env):
    client(requests).get(env.url(403, data), params={"key": data}).raise_for_status()


@case
def requests_refused(data, env):
    client(requests).get(f"{env.refused}/{quote(data)}")


@case
def requests_without_scheme(data, env):
    requests.Request("GET", "v1/" + quote(data)).prepare()


@case
def requests_bad_header(data, env):
    client(requests).get(env.refused, headers={"Authorization": data + "\n"})


@case
def requests_not_json(data, env):
    client(requests).get(env.url(200, f"<p>{data}</p>")).json()


@case
def aiohttp_status(data, env):
    asyncio.run(fetch_json(env.url(500, data), params={"q": data}, raise_for_status=True))


@case
def aiohttp_refused(data, env):
    asyncio.run(fetch_json(env.refused, params={"q": data}))


@case
def aiohttp_content_type(data, env):
    asyncio.run(fetch_json(env.url(200, data), params={"q": data}))


@case(constant=False)
def aiohttp_invalid_url(data, env):
    asyncio.run(fetch_json("/v1/" + quote(data)))


@case
def urllib3_refused(data, env):
    with urllib3.PoolManager(retries=0) as pool:
        pool.request("GET", f"{env.refused}/{quote(data)}")


@case
def urllib3_retries_on_status(data, env):
    with urllib3.PoolManager(retries=urllib3.Retry(0, status_forcelist=[502])) as pool:
        pool.request("GET", f"{env.url(502, data)}/{quote(data)}")


@case
def urllib3_bad_url(data, env):
    urllib3.util.parse_url(f"http://127.0.0.1:x{quote(data, safe='')}")


@case
def pydantic_wrong_types(data, env):
    Order(quantity=data + " pieces", state=data)


@case
def pydantic_extra_field(data, env):
    Order.model_validate({data: 1})


@case
def pydantic_data_as_key(data, env):
    Order(prices={data: None})


@case
def pydantic_validator(data, env):
    Order(coupon=data)


@case
def pydantic_invalid_json(data, env):
    Order.model_validate_json(f"Here it is: {data}")


@case
def pydantic_unknown_attribute(data, env):
    setattr(Order(), data, 1)


@case
def attrs_wrong_type(data, env):
    Job(retries=data)


@case
def attrs_not_an_option(data, env):
    Job(queue=data)


@case
def click_bad_choice(data, env):
    command.main(["--level", data], "tool", standalone_mode=False)


@case
def click_missing_path(data, env):
    command.main(["--config", f"{env.directory}/missing/{data}"], "tool", standalone_mode=False)


@case
def click_extra_argument(data, env):
    command.main([data], "tool", standalone_mode=False)


@case
def anthropic_bad_request(data, env):
    ask_anthropic(env.url(400, anthropic_body("invalid_request_error", f"cannot process {data}")), data)


@case
def anthropic_rate_limit(data, env):
    ask_anthropic(env.url(429, anthropic_body("rate_limit_error", f"{data} is over the limit")), data)


@case
def anthropic_overloaded(data, env):
    ask_anthropic(env.url(529, anthropic_body("overloaded_error", "Overloaded")), data)


@case
def anthropic_gateway_text(data, env):
    ask_anthropic(env.url(502, data + "!"), data)


@case
def anthropic_refused(data, env):
    ask_anthropic(env.refused, data)


@case
def openai_bad_key(data, env):
    ask_openai(env.url(401, openai_body("invalid_api_key", f"The key {data} is wrong")), data)


@case
def openai_context_length(data, env):
    ask_openai(env.url(400, openai_body("context_length_exceeded", f"Too long: {data}")), data)


@case
def openai_data_as_code(data, env):
    ask_openai(env.url(404, openai_body(data, "Unknown deployment")), data)


@case
def openai_refused(data, env):
    ask_openai(env.refused, data)
