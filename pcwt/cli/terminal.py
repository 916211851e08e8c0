"""Printing text that may contain file names or other text from users' files."""

import re
import sys

# C0 and C1 controls, line separators, bidirectional overrides, and undecodable bytes.
_UNSAFE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PARAMETER_REFERENCE = re.compile(r"`(\w+)(?:=(\S+?))?`")
# The flag for each parameter that a library message names in backticks.
_FLAGS_BY_PARAMETER = {
    "accuracy": "--accuracy",
    "attribute_fraction": "--attribute-fraction",
    "attributes": "--attributes",
    "baselines": "--against",
    "design_snr_db": "--design-snr",
    "device": "--device",
    "effort": "--effort",
    "force": "--force",
    "hidden_methods": "--hide",
    "frames_per_burst": "--frames-per-burst",
    "index": "--index",
    "init": "--init",
    "limit": "--limit",
    "max_frequency_offset": "--max-frequency-offset",
    "meta": "--meta",
    "model": "--model",
    "n": "-n",
    "output_directory": "-o",
    "points": "--points",
    "recipe": "--recipe",
    "resume": "--resume",
    "save_clouds": "--save-clouds",
    "sample_format": "--format",
    "sample_rate_hz": "--sample-rate",
    "samples_per_symbol": "--samples-per-symbol",
    "seed": "--seed",
    "snr_db": "--snr",
    "symbol_rate_hz": "--symbol-rate",
    "target_error": "--target-error",
    "target_psnr": "--target-psnr",
    "up": "--up",
    "use_compile": "--compile",
    "worker_count": "--workers",
}


def escape_controls(text: str) -> str:
    """`text` with each control character, including newline, as its backslash escape."""
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_result(line: str) -> None:
    print(escape_controls(line))


def print_diagnostic(line: str) -> None:
    print(escape_controls(line), file=sys.stderr)


def substitute_flags(message: str) -> str:
    """Replace each `name`, `name=True` or `name="value"` in a library message with its flag."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in _FLAGS_BY_PARAMETER:
            return match[0]
        flag = _FLAGS_BY_PARAMETER[name]
        return flag if value in (None, "True") else flag + " " + value.strip("\"'")

    return _PARAMETER_REFERENCE.sub(format_flag, message)
