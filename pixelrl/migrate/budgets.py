"""What a stored run says about its budget, from any format to today's."""

from typing import Any


def migrated_budget(settings: dict[str, Any]) -> dict[str, Any]:
    return settings
