"""The constants that shape the blind route's result, each with its origin.

Grid sizes and convergence thresholds, which set only its numerical accuracy, stay with their code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Chosen on simulations. docs/blind-validation.md says which rows are therefore no test.
    # The slope of the residual field's C_l for templates that end at l = 32 and at `field_lmax`,
    # from d1s1 and `embedded_varying`. Half a unit moves A_lens by about 1 sigma, and r by 0.1.
    field_slopes: tuple[float, float] = (-2.3, -2.9)
    evidence_for_layer: float = 2.0  # in ln L; from six PICO bands on two dusts
    prior_power: float = 0.25  # the residual's prior is flat in this power; sparser gained nothing

    # From the sky.
    foreground_slope: float = -2.5  # of C_l: Galactic polarisation has -2.2 to -3
    leakage_uncertainty: float = 0.15  # of the leaked E power, mostly that of tau
    sorting_lmax: int = 32  # foregrounds stand out most on large scales

    # Set by cost.
    coupled_lmax: int = 32  # that of treating modes jointly grows as its sixth power
    field_lmax: int = 64
    leak_lmax: int = 96  # leakage from higher multipoles is taken as white
    most_templates: int = 6

    # Set by judgement, and confirmed only by the campaigns as a whole.
    fewest_hits: float = 0.02  # of the mean; the noise of such pixels would swamp their neighbours
    faintest_beam: float = 0.1  # past lmax, modes are read only while the beams stay above this
    noisiest_modes: float = 1.5  # over the quietest; a beam or 1/f noise would hide faint rows
    smoothing: float = 0.15  # of l; the width over which foreground power is averaged
    noiseless_power: float = 100  # over the noise; brighter rows gain too little from a filter
    template_power: float = 10  # rows this far above their noise shape the residual
    least_concentration: float = 0.7  # modes that lie further under the mask hold only leaked E
    weakest_filter: tuple[float, float] = (0.3, 0.7)  # amplitude worth using: full sky, masked
    largest_filling: float = 0.25  # of the lensing BB; holes that would change more stay masked
    largest_noise_error: float = 1.35  # a factor in power, up to which stated noise is corrected
    noise_uncertainty: float = 0.03
    starting_r: float = 0.003

    # The checks, set so that a sound observation almost never fails.
    sigmas: float = 5
    smallest_p_value: float = 1e-5
    noise_tolerance: float = 0.1  # in power, of all null combinations together
    calibration_tolerance: float = 0.2  # in power
    largest_a_lens: float = 5


TUNING = Tuning()
