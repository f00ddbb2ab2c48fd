"""`bilc forecast`."""

from bilc.runs.parametric import forecast

_WIDE_SURVEY = 0.4  # the sky fraction from which the lowest multipoles can be measured


def forecast_command(
    instrument: str, *, fsky: float, r: float, residual_lensing: float, moments: bool
) -> str:
    lines = [
        f"{instrument}: fsky {fsky:g}, r {r:g}, residual lensing {residual_lensing:g}, "
        f"{'with' if moments else 'without'} moments"
    ]
    for reionisation in (False, True)[: 1 + (fsky >= _WIDE_SURVEY)]:
        free, fixed = (
            forecast(
                instrument,
                fsky=fsky,
                r=r,
                residual_lensing=residual_lensing,
                moments=moments,
                free_lensing=free_lensing,
                reionisation=reionisation,
            )
            for free_lensing in (True, False)
        )
        span = f"l = {2 if reionisation else 32}-301"
        lines.append(f"{span}: sigma(r) = {free:.2g} with A_lens free, {fixed:.2g} with it fixed")
    return "\n".join(lines)
