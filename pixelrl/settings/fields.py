"""What settings are declared with."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pixelrl.settings.expression import canonical

COUNT = re.compile(r"([-+]?[\d_]*\.?\d+(?:e[-+]?\d{1,2})?) ?([km]?)")


def read_count(value: Any) -> Any:
    """A whole number as people type it: 100000, 100_000, 1e5, 100k or 0.1M."""
    text = str(value).strip().lower()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError("it could be a decimal or thousands, so leave the point out")
    if match := COUNT.fullmatch(text[:40]):
        number = Decimal(match[1].replace("_", "")) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]
        if number == number.to_integral_value():
            return int(number)
    raise ValueError("it must be one whole number, without commas or spaces, such as 100000, 1e5 or 100k")


def names_a_class(text: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+", text))


Lower = BeforeValidator(lambda text: str(text).strip().lower())
Count = Annotated[int, BeforeValidator(read_count)]
Expression = Annotated[str, AfterValidator(canonical)]
BILLION = 10**9


def setting(default: Any, meaning: str, low: float | None = None, high: float | None = None, **extra: Any) -> Any:
    """A setting with its default, its help text and its range."""
    return Field(default, description=meaning, ge=low, le=high, **extra)


class Settings(BaseModel):
    """A group of settings. Each field is a flag, a key in files and grids, and a keyword of `train`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True, defer_build=True
    )

    @classmethod
    def taken_from(cls, values: Mapping[str, Any]) -> Self:
        """This group's share of a run's settings, which have been checked already."""
        return cls.model_construct(**{name: values[name] for name in cls.model_fields if name in values})
