"""The constants that shape the blind route's result, each with its origin.

Grid sizes and convergence thresholds, which set only its numerical accuracy, stay with their code.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # Chosen on simulations. docs/blind-validation.md says which rows are therefore no test.
    # The slope of the residual field's C_l for templates that end at l = 32 and at `field_lmax`,
    # from d1s1 and `embedded_varying`. Half a unit moves A_lens by about 1 sigma, and r by 0.1.
    field_slopes: tuple[float, float] = (-2.3, -2.7)
    masked_field_slope: float = -2.2  # away from the plane; from LiteBIRD on d1s1
    sky_with_plane: float = 0.9
    gradient_lmax: int = 4  # of the fields that follow trends across the sky; from d2s2
    plane_brightness: tuple[float, float] = (3, 10)  # plain and filtered; from d1s1 and dmsm
    most_variations: int = 3  # rows that get a term for those trends, and one for the plane
    evidence_for_layer: float = 2.0  # in ln L; from six PICO bands on two dusts
    prior_power: float = 0.25  # the residual's prior is flat in this power; 1 left masked r low

    # The local cleaning, chosen on LiteBIRD with d1s1.
    taper_deg: float = 6
    brightest_used: float = 3  # times the median amplitude of the foregrounds
    most_classes: int = 6
    fewest_in_cell: int = 100  # modes, and at least `modes_per_channel` for each channel
    modes_per_channel: int = 8
    fewest_for_maps: int = 400
    component_margin: float = 2  # above the power that noise alone gives, in 1 / sqrt(modes)
    widest_sky: float = 0.62  # the brighter sky beyond it would bleed into the needlets of the rest
    brightest_unmasked: float = 4  # as `brightest_used`
    first_on_patch: int = 20
    residual_share: float = 0.02  # of the least noisy map's foreground power: indices off by 0.15
    residual_width: float = 2  # the most for that prior, in units of the cleaned map's power
    noise_pattern_error: float = 0.01
    cell_tolerance: float = 0.05  # in power; a cell's misfit up to this is no cause to stop
    cleaned_noise: float = 5  # over the least noisy map's; it sets only how depth is weighted

    # From the sky.
    foreground_slope: float = -2.5  # of C_l: Galactic polarisation has -2.2 to -3
    leakage_uncertainty: float = 0.15  # of the leaked E power, mostly that of tau
    sorting_lmax: int = 32  # foregrounds stand out most on large scales

    # Set by cost.
    coupled_lmax: int = 32  # that of treating modes jointly grows as its sixth power
    wholly_coupled_lmax: int = 40  # too few multipoles lie beyond 32 for a needlet band
    field_lmax: int = 64
    leak_lmax: int = 96  # leakage from higher multipoles is taken as white
    most_templates: int = 6

    # Set by judgement, and confirmed only by the campaigns as a whole.
    fewest_hits: float = 0.02  # of the mean; the noise of such pixels would swamp their neighbours
    faintest_beam: float = 0.1  # past lmax, modes are read only while the beams stay above this
    noisiest_modes: float = 1.5  # over the quietest; a beam or 1/f noise would hide faint rows
    smoothing: float = 0.15  # of l; the width over which foreground power is averaged
    noiseless_power: float = 1e4  # over the noise; brighter rows gain too little from a filter
    template_power: float = 10  # rows this far above their noise shape the residual
    least_concentration: float = 0.7  # modes that lie further under the mask hold only leaked E
    weakest_filter: tuple[float, float] = (0.3, 0.7)  # amplitude worth using: full sky, masked
    largest_filling: float = 0.25  # of the lensing BB; holes that would change more stay masked
    largest_noise_error: float = 1.35  # a factor in power, up to which stated noise is corrected
    noise_uncertainty: float = 0.03
    filter_uncertainty: float = 0.2  # of the foreground power that the filters miss
    smallest_coupled_sky: float = 0.3  # a smaller patch has next to no pure modes below l = 20
    starting_r: float = 0.003

    # The checks, set so that a sound observation almost never fails.
    sigmas: float = 5
    smallest_p_value: float = 1e-5
    noise_tolerance: float = 0.1  # in power, of all null combinations together
    calibration_tolerance: float = 0.2  # in power
    largest_a_lens: float = 5


TUNING = Tuning()
