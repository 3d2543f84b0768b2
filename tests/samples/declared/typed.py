from typing import ClassVar, Generic, Literal, TypeVar

import pydantic

T = TypeVar("T")


class Line(pydantic.BaseModel):
    count: int


class Order(pydantic.BaseModel, extra="forbid"):
    total: int = pydantic.Field(0, alias="Total")
    lines: list[Line] = []
    by_shop: dict[str, Line] = {}
    parent: "Order | None" = None


class Card(pydantic.BaseModel):
    kind: Literal["card"]
    expiry: int


class Cash(pydantic.BaseModel):
    kind: Literal["cash"]


class Payment(pydantic.BaseModel):
    means: Card | Cash = pydantic.Field(discriminator="kind")


class Page(pydantic.BaseModel, Generic[T]):
    content: T


@pydantic.dataclasses.dataclass
class Point:
    x: int


class Visit(pydantic.BaseModel):
    """asthma"""

    limit: ClassVar[int] = 3
    clinic: Literal["hiv", "gout"] = pydantic.Field("gout", description="flu")
    room: int = pydantic.Field(0, validation_alias=pydantic.AliasChoices("Room", "ward"))
    if T:
        floor: int = 0

    def treat(self, mumps: int) -> None:
        pass
