import asyncio

from .helpers import fetch


def label(form):
    parcel = fetch("parcels", form["recipient"])
    street = parcel["street"]
    postcode = parcel["postcode"]
    return f"{street}, {postcode}"


def quote(form):
    return asyncio.run(_ask_carriers(form))


async def _ask_carriers(form):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_by_post(form)), group.create_task(_by_courier(form))]
    return min(task.result() for task in tasks)


async def _by_post(form):
    return (await asyncio.to_thread(fetch, "rates", form["recipient"]))["price"]


async def _by_courier(form):
    return 20 / form["parcels"]
