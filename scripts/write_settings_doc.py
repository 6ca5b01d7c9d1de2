"""Print docs/settings.md, which a test holds equal to this."""

from pixelrl.cli.listing import SETTING_COLUMNS, setting_rows

print("""# Settings

Made by `scripts/write_settings_doc.py`; `pixelrl list settings` prints the same. Each is a flag of `pixelrl train`,
a key of a config file or a grid, and with underscores a keyword of `pixelrl.train`. The defaults shown are those for
cartpole-swingup, with the first agent that has the setting. Operational settings may change on a resume.
""")
for row in (SETTING_COLUMNS, ["---"] * len(SETTING_COLUMNS), *((f"`{flag}`", *rest) for flag, *rest in setting_rows())):
    print("|", " | ".join(row), "|")
