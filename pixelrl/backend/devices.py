"""Choosing the device, and what it can do."""

import platform
import warnings
from pathlib import Path

import torch

from pixelrl.errors import InputError, shorten
from pixelrl.support.terminal import note


def fault_of(device: torch.device) -> str | None:
    """Why the device cannot compute, if it cannot. torch also lists a card that is too old for it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(8, 8, device=device)
            (ones @ ones).sum().item()
    except Exception as error:
        return shorten(str(error).strip().partition("\n")[0], 200)
    return None


def named_device(name: str) -> str:
    """`auto` never takes MPS: it has none of our operations, and torch 2.13 has a fault in its convolutions."""
    if name == "cpu":
        return name
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *cards, *["mps"] * torch.backends.mps.is_available()]
    chosen = {"auto": cards[0] if cards else "cpu", "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise InputError(f"This torch has no device {chosen}. Choose --device from: auto, {', '.join(present)}.")
    return chosen


def choose_device(name: str) -> torch.device:
    if (chosen := named_device(name)) != "cpu" and (fault := fault_of(torch.device(chosen))):
        problem = f"{chosen} cannot compute: {fault}. Update its driver, or install a torch that supports it"
        if name != "auto":
            raise InputError(f"{problem}, or use --device cpu.")
        note(f"{problem}. Going on with the CPU.")
        chosen = "cpu"
    return torch.device(chosen)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulating them is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    if "model name" in fields:
        return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"
    return platform.processor() or platform.machine()


def seed_generators(device: torch.device, seed: int) -> None:
    """Seed the CPU's generator and this card's. torch.manual_seed visits every kind of device, which is slow."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
