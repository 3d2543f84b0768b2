"""One request through each real client library. Each raises that library's error for a bad status."""

import asyncio
import functools
import ssl
import urllib.request

import aiohttp
import anthropic
import httpx
import httpx2
import openai
import requests

ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
TLS = ssl.create_default_context()  # building one for each client would take most of the time


def _httpx(module, url, method="GET", headers=None, timeout=30):
    module.request(
        method, url, headers=headers, timeout=timeout, verify=TLS, follow_redirects=True
    ).raise_for_status()


async def _httpx_async(module, url, method="GET", headers=None, timeout=30):
    async with module.AsyncClient(verify=TLS, follow_redirects=True) as client:
        (await client.request(method, url, headers=headers, timeout=timeout)).raise_for_status()


def _requests(url, method="GET", headers=None, timeout=30):
    requests.request(method, url, headers=headers, timeout=timeout).raise_for_status()


async def _aiohttp(url, method="GET", headers=None, timeout=30):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        session._retry_connection = False  # its own silent second try would upset the counts
        await session.request(method, url, headers=headers, timeout=aiohttp.ClientTimeout(sock_read=timeout))


def _urllib(url, method="GET", headers=None, timeout=30):
    urllib.request.urlopen(
        urllib.request.Request(url, headers=headers or {}, method=method), timeout=timeout
    ).close()


def llm(cls, url, timeout=30):
    http = (httpx2.AsyncClient if "Async" in cls.__name__ else httpx2.Client)(verify=TLS)
    return cls(api_key="hunter2", base_url=url, max_retries=0, timeout=timeout, http_client=http)


def _anthropic(url, timeout=30):
    with llm(anthropic.Anthropic, url, timeout) as client:
        client.messages.create(max_tokens=1, **ASK)


async def _anthropic_async(url, timeout=30):
    async with llm(anthropic.AsyncAnthropic, url, timeout) as client:
        await client.messages.create(max_tokens=1, **ASK)


def _openai(url, timeout=30):
    with llm(openai.OpenAI, url, timeout) as client:
        client.chat.completions.create(**ASK)


async def _openai_async(url, timeout=30):
    async with llm(openai.AsyncOpenAI, url, timeout) as client:
        await client.chat.completions.create(**ASK)


PLAIN = {
    "httpx": functools.partial(_httpx, httpx),
    "httpx-async": functools.partial(_httpx_async, httpx),
    "httpx2": functools.partial(_httpx, httpx2),
    "httpx2-async": functools.partial(_httpx_async, httpx2),
    "requests": _requests,
    "aiohttp": _aiohttp,
    "urllib": _urllib,
}
LLM = {
    "anthropic": _anthropic,
    "anthropic-async": _anthropic_async,
    "openai": _openai,
    "openai-async": _openai_async,
}
CLIENTS = PLAIN | LLM
WITHOUT_BODY = ("aiohttp", "urllib")


def call(function, *args, **kwargs):
    result = function(*args, **kwargs)
    return asyncio.run(result) if asyncio.iscoroutine(result) else result
