"""The variables by which a run's options reach its jobs."""

LABEL, STORE, LOCK = "LLAMA_ASSAY_LABEL", "LLAMA_ASSAY_STORE", "LLAMA_ASSAY_LOCK"
ARM_KIT = "LLAMA_ASSAY_ARM_KIT"
