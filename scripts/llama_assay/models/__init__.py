"""The stages that fetch, convert, calibrate and quantize models."""
