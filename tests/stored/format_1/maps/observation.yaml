format_version: 1
channels:
- splits: [00_090GHz_split0.fits, 00_090GHz_split1.fits]
  name: 090
  frequency_ghz: 90.0
  bandpass: 00_090GHz_bandpass.txt
  beam: 00_090GHz_beam.txt
  noise: 00_090GHz_noise.txt
- splits: [01_220GHz_split0.fits, 01_220GHz_split1.fits]
  name: high band
  frequency_ghz: 220.0
  bandpass: 01_220GHz_bandpass.txt
  fwhm_arcmin: 30.0
  smoothed_to_arcmin: 120.0
  depth_uk_arcmin: 4.0
  knee: 20.0
  knee_slope: -2.0
hits: hits.fits
mask: mask.fits
pixel_window: true
