from sqlalchemy import CheckConstraint, Column, ForeignKey, Integer, MetaData, Table
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Member(Base):
    __tablename__ = "members"
    __table_args__ = (CheckConstraint("age >= 0", name="age_is_positive"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(unique=True)
    age: Mapped[int | None]
    sponsor_id: Mapped[int | None] = mapped_column(ForeignKey("members.id"))


NEVER_CREATED = Table("visits", MetaData(), Column("hits", Integer))
reflected = None


def model_for(tenant):
    class Tenant(Base):
        __tablename__ = tenant
        id: Mapped[int] = mapped_column(primary_key=True)

    return Tenant
