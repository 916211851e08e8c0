"""The text form of a comparison's scores."""

from pcwt.geometry.comparison import Scores


def format_errors(rms_error: float | None, p95_error: float | None) -> str:
    return f"RMS error {rms_error:.4g}, 95th percentile {p95_error:.4g}, in the input's units"


def print_input_scores(scores: Scores) -> None:
    """Print the errors in the input's units, and the color PSNRs if there are any."""
    print(format_errors(scores.rms_error, scores.p95_error))
    if scores.y_psnr_db is not None:
        print(
            f"Color PSNR: Y {scores.y_psnr_db:.2f} dB, Cb {scores.cb_psnr_db:.2f} dB, "
            f"Cr {scores.cr_psnr_db:.2f} dB"
        )
