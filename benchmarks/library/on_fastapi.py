"""A FastAPI route whose answer does not fit its pydantic model."""

import asyncio

import httpx
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Loan(BaseModel):
    reader: str
    days: int


@app.get("/loans/{reader}")
async def loan(reader: str) -> Loan:
    return Loan.model_validate({"reader": reader, "days": "a fortnight"})


async def ask():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://library") as client:
        await client.get("/loans/jane")


def fail():
    asyncio.run(ask())
